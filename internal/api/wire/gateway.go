package wire

// Protocol is the version of OpenClaw's Gateway protocol that auditlake speaks.
const Protocol = 4

// The names that the Gateway handshake and its heartbeat use.
const (
	MethodConnect  = "connect"
	EventChallenge = "connect.challenge"
	EventTick      = "tick"
	RoleOperator   = "operator"
)

// ConnectParams are the parameters of connect that matter here. A server ignores the others, device among them.
type ConnectParams struct {
	MinProtocol int        `json:"minProtocol"`
	MaxProtocol int        `json:"maxProtocol"`
	Client      ClientInfo `json:"client"`
	Role        string     `json:"role"`
	Scopes      []Scope    `json:"scopes"`
	Auth        struct {
		Token string `json:"token"`
	} `json:"auth"`
}

// ClientInfo is how a client introduces itself.
type ClientInfo struct {
	ID          string `json:"id"`
	DisplayName string `json:"displayName"`
	Version     string `json:"version"`
	Platform    string `json:"platform"`
	Mode        string `json:"mode"`
}

// Features is the part of hello-ok that says what a gateway offers.
type Features struct {
	Methods []string `json:"methods"`
	Events  []string `json:"events"`
}

package sample

import "github.com/auditlake/auditlake/schema"

const (
	second schema.Millis = 1000
	hour                 = 3600 * second
	day                  = 24 * hour
)

// originAt names the gateway that takes new runs: three of them follow the sun.
func originAt(at schema.Millis) string {
	return [...]string{"gateway-asia", "gateway-eu", "gateway-us"}[at%day/(8*hour)]
}

type tool struct {
	name        string
	median      schema.Millis
	failureRate float64
	// guarded tools sometimes wait for an operator's approval.
	guarded bool
}

var (
	read         = tool{"read", 14, 0.006, false}
	write        = tool{"write", 22, 0.008, false}
	edit         = tool{"edit", 35, 0.04, false}
	exec         = tool{"exec", 1900, 0.06, true}
	webSearch    = tool{"web_search", 950, 0.015, false}
	webFetch     = tool{"web_fetch", 1400, 0.05, false}
	browser      = tool{"browser", 5200, 0.08, false}
	memorySearch = tool{"memory_search", 130, 0.003, false}
	pdf          = tool{"pdf", 3600, 0.02, false}
	image        = tool{"image_generate", 11_000, 0.03, false}
)

type channel struct {
	name         string
	conversation schema.ConversationKind
	failureRate  float64
}

var (
	slack    = channel{"slack", schema.ConversationChannel, 0.01}
	telegram = channel{"telegram", schema.ConversationDirect, 0.015}
	discord  = channel{"discord", schema.ConversationGroup, 0.025}
	whatsapp = channel{"whatsapp", schema.ConversationDirect, 0.06}
)

type agent struct {
	id string
	// calls is the mean number of tool calls in a run.
	calls float64
	tools []tool
	// An agent without channels runs on a schedule.
	channels []channel
}

var agents = []*agent{
	{"main", 3, []tool{memorySearch, webSearch, read, browser, write, image}, []channel{telegram, slack, whatsapp}},
	{"support", 2, []tool{memorySearch, webFetch, pdf, browser}, []channel{whatsapp, slack, discord}},
	{"coding", 6, []tool{read, exec, edit, write, webFetch}, []channel{slack, discord}},
	{"research", 5, []tool{webSearch, browser, webFetch, pdf, write}, []channel{slack, telegram}},
	{"ops", 3, []tool{exec, read, webFetch}, nil},
}

// incidents are times when a tool or a channel mostly fails. They are placed back from the end of the range.
var incidents = []struct {
	victim       string
	age, lasting schema.Millis
}{
	{browser.name, 4 * day, 40 * hour},
	{slack.name, 17 * day, 30 * hour},
	{webFetch.name, 150 * day, 12 * day},
}

// fails draws whether a tool call or a delivery fails.
func (g *generator) fails(name string, usualRate float64, at schema.Millis) bool {
	for _, incident := range incidents {
		if began := g.to - incident.age; incident.victim == name && at >= began && at < began+incident.lasting {
			return g.chance(0.8)
		}
	}
	return g.chance(usualRate)
}

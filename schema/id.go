package schema

// An id that a writer derives is a UUID of version 8. Its last eight digits are the second
// that the event's source stated, or zeros, and the rest is a hash of the event's other fields.
const (
	uuidLength = 36
	stemLength = uuidLength - 8
)

// IDStem returns a derived id without its time, and any other id whole.
func IDStem(id string) string {
	if len(id) == uuidLength && id[14] == '8' {
		return id[:stemLength]
	}
	return id
}

// IsUndated reports whether an id was derived from an event that stated no time.
func IsUndated(id string) bool { return id[len(IDStem(id)):] == "00000000" }

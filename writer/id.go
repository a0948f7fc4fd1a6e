package writer

import (
	"crypto/sha256"
	"encoding/binary"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/auditlake/auditlake/internal/pseudonym"
	"github.com/auditlake/auditlake/schema"
)

// Derived ids are part of the stored format: were one to change, a replay would be stored twice.

// identify gives a redacted event its id. A key keeps a guessable source id or platform id secret.
func (in *Event) identify(e *entry, key *pseudonym.Key) {
	former := formerID(&e.Record, in.RunID)
	if source := strings.TrimSpace(in.SourceID); source != "" {
		former = deriveID(key, e.Origin, string(e.Family), source).String()
	}
	var more []string
	if in.ToolName != "" && e.ToolName == unknown { // one byte tells most names apart, and gives none away
		more = append(more, strconv.Itoa(int(sha256.Sum256([]byte(in.ToolName))[0])))
	}
	if in.SourceID != "" && (in.SourceID == in.RunID || in.SourceID == in.SessionKey) { // it is no event's own id, so only the time tells events apart
		more = append(more, in.OccurredAt.String())
	}
	switch {
	case former == "":
		e.EventID = deriveID(nil, uuid.NewString()).String() // of version 8, which marks a raw event
	case e.Kind == schema.KindMessage: // its pseudonyms would change with the key
		e.identify(former, in.OccurredAt, key, append(more, in.AccountID, in.ConversationID, in.MessageID, in.TargetID, in.ActorID)...)
	default:
		e.identify(former, in.OccurredAt, nil, append(more, e.Actor.ID)...)
	}
}

// identify derives an id from all that tells one event from another, since a source's own ids
// may repeat. The id ends in the time that the source stated, if it did: see [schema.IDStem].
func (e *entry) identify(former string, stated schema.Millis, key *pseudonym.Key, more ...string) {
	if former == "" || e.Family == schema.Executions {
		e.EventID = former
		return
	}
	number := func(n *int64) string {
		if n == nil {
			return ""
		}
		return strconv.FormatInt(*n, 10)
	}
	fields := append(make([]string, 0, 32),
		former, e.RunID, string(e.Action), string(e.Status), number(&e.SourceSequence), number(e.DurationMs), number(e.ResultCount),
		e.AgentID, e.SessionKey, e.SessionID, e.ToolName, e.ToolCallID, e.Channel, e.Subject, string(e.Outcome), e.ReasonCode, e.ContextID,
		string(e.ErrorCode), string(e.FailureStage), string(e.DeliveryKind), string(e.ConversationKind), string(e.Actor.Type))
	id := deriveID(key, append(fields, more...)...)
	binary.BigEndian.PutUint32(id[12:], uint32(stated/1000)) //nolint:gosec // times are only compared, so wrapping does no harm
	e.EventID, e.FormerID = id.String(), former
}

// formerID is the id that format 1 derived from a record's own fields, or "" if they do not tell it from all others.
// The run id is as it was given.
func formerID(r *schema.Record, runID string) string {
	at := strconv.FormatInt(int64(r.OccurredAt), 10)
	switch {
	case r.Family == schema.Executions:
		return r.ExecutionID
	case r.Kind.IsLifecycle():
		return deriveID(nil, r.Origin, string(r.Kind), r.DecisionID, string(r.Status), at).String()
	case r.Family == schema.Decisions:
		return deriveID(nil, r.Origin, string(r.Kind), r.DecisionID).String()
	case r.Kind == schema.KindMessage || r.SourceSequence == 0:
		return ""
	}
	source := runID + ":" + strconv.FormatInt(r.SourceSequence, 10) + ":" + at + ":" + string(r.Action)
	return deriveID(nil, r.Origin, string(r.Family), source).String()
}

func deriveID(key *pseudonym.Key, parts ...string) uuid.UUID {
	data := append(make([]byte, 0, 512), 1) // the version of this construction
	for _, part := range parts {
		data = append(binary.AppendUvarint(data, uint64(len(part))), part...)
	}
	var sum [sha256.Size]byte
	if key == nil {
		sum = sha256.Sum256(data)
	} else {
		sum = key.Digest(data)
	}
	sum[6], sum[8] = sum[6]&0x0f|0x80, sum[8]&0x3f|0x80 // version 8, whose bits are the maker's to choose
	return uuid.UUID(sum[:16])
}

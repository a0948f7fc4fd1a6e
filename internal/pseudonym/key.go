// Package pseudonym turns platform ids into the keyed pseudonyms that OpenClaw
// makes, and keeps the keys in a file outside the ledger.
package pseudonym

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"hash"
	"strings"
	"sync"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/auditlake/auditlake/schema"
)

const (
	idBytes     = 16
	secretBytes = 32
	refLength   = len(schema.PseudonymPrefix) + 2*idBytes + 1 + 2*sha256.Size
)

// Key makes pseudonyms. It is safe for concurrent use.
type Key struct {
	id      string
	prefix  string
	secret  []byte
	signers sync.Pool
}

// Generate returns a new random key.
func Generate() *Key {
	random := make([]byte, idBytes+secretBytes)
	rand.Read(random)
	return newKey(random[:idBytes], random[idBytes:])
}

func newKey(id, secret []byte) *Key {
	k := &Key{id: hex.EncodeToString(id), secret: secret}
	k.prefix = schema.PseudonymPrefix + k.id + ":"
	k.signers.New = func() any { return &signer{mac: hmac.New(sha256.New, secret)} }
	return k
}

// ID returns the public name of the key, which each of its pseudonyms holds.
func (k *Key) ID() string { return k.id }

// String returns the id, so that printing a key never shows its secret.
func (k *Key) String() string { return k.id }

// Message holds the identifiers of one message, raw or as pseudonyms.
type Message struct {
	Account, Actor, Conversation, Message, Target string
}

// Message returns the pseudonym of each identifier that is not empty. All are
// scoped by channel and account, and that of the message by conversation too.
func (k *Key) Message(channel string, raw Message) Message {
	s := k.signers.Get().(*signer)
	defer k.signers.Put(s)
	// The pseudonyms share one allocation.
	var all strings.Builder
	ref := func(kind, account, conversation, value string) string {
		if value == "" {
			return ""
		}
		if all.Cap() == 0 {
			all.Grow(3 * refLength)
		}
		s.text = append(append(append(s.text[:0], `["openclaw.audit.identity.v1","`...), kind...), '"')
		s.add(channel)
		s.addOrNull(account)
		s.addOrNull(conversation)
		s.add(value)
		all.WriteString(k.prefix)
		all.Write(s.hexSum())
		return all.String()[all.Len()-refLength:]
	}
	if s.channel != channel || s.account != raw.Account {
		s.channel, s.account, s.accountRef = channel, raw.Account, ref("account", "", "", raw.Account)
	}
	return Message{
		Account:      s.accountRef,
		Actor:        ref("actor", raw.Account, "", raw.Actor),
		Conversation: ref("conversation", raw.Account, "", raw.Conversation),
		Message:      ref("message", raw.Account, raw.Conversation, raw.Message),
		Target:       ref("target", raw.Account, "", raw.Target),
	}
}

// Execution returns the pseudonym of a part of an execution's identity.
func (k *Key) Execution(kind, scope, value string) string {
	s := k.signers.Get().(*signer)
	defer k.signers.Put(s)
	s.text = append(s.text[:0], `["openclaw.audit.execution-identity.v1"`...)
	s.add(kind)
	s.add(scope)
	s.add(value)
	return k.prefix + string(s.hexSum())
}

// Domain returns the pseudonym of the trust domain, which scopes the other parts of an identity.
func (k *Key) Domain() string { return k.Execution("domain", "gateway-cell", "gateway-cell") }

// Principal returns the pseudonym of an invoker of some kind, such as person.
func (k *Key) Principal(kind, raw string) string {
	return k.Execution("principal", k.Domain()+":"+kind, raw)
}

// Digest returns the keyed hash of data. No pseudonym has the same hash unless data is a JSON array.
func (k *Key) Digest(data []byte) [sha256.Size]byte {
	s := k.signers.Get().(*signer)
	defer k.signers.Put(s)
	s.text = append(s.text[:0], data...)
	s.sign()
	return s.sum
}

// signer builds a JSON array as JavaScript writes it, and signs it.
type signer struct {
	mac  hash.Hash
	text []byte
	sum  [sha256.Size]byte
	hex  [2 * sha256.Size]byte
	// A gateway has few accounts, so that of the last message is kept.
	channel, account, accountRef string
}

func (s *signer) add(element string) {
	s.text, _ = jsontext.AppendQuote(append(s.text, ','), element) // its one error is invalid UTF-8, which it replaces
}

func (s *signer) addOrNull(element string) {
	if element == "" {
		s.text = append(s.text, ",null"...)
	} else {
		s.add(element)
	}
}

func (s *signer) hexSum() []byte {
	s.text = append(s.text, ']')
	s.sign()
	hex.Encode(s.hex[:], s.sum[:])
	return s.hex[:]
}

func (s *signer) sign() {
	s.mac.Reset()
	s.mac.Write(s.text)
	s.mac.Sum(s.sum[:0])
}

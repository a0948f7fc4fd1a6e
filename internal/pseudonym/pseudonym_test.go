package pseudonym_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/auditlake/auditlake/internal/pseudonym"
)

var (
	keyID   = strings.Repeat("ab", 16)
	keyText = keyID + ":" + strings.Repeat("07", 32)
)

func TestPseudonymsSignJavaScriptsJSON(t *testing.T) {
	ring, err := pseudonym.Parse(keyText)
	require.NoError(t, err)
	ref := func(text string) string {
		mac := hmac.New(sha256.New, []byte(strings.Repeat("\x07", 32)))
		mac.Write([]byte(text))
		return fmt.Sprintf("hmac-sha256:v1:%s:%x", keyID, mac.Sum(nil))
	}
	const head = `["openclaw.audit.identity.v1",`
	assert.Equal(t, pseudonym.Message{
		Account:      ref(head + `"account","irc",null,null,"a"]`),
		Actor:        ref(head + `"actor","irc","a",null,"<é` + "\u2028\x7f" + `\"\n\u001f"]`),
		Conversation: ref(head + `"conversation","irc","a",null,"c"]`),
		Message:      ref(head + `"message","irc","a","c","m"]`),
		Target:       ref(head + `"target","irc","a",null,"t"]`),
	}, ring[0].Message("irc", pseudonym.Message{Account: "a", Actor: "<é\u2028\x7f\"\n\x1f", Conversation: "c", Message: "m", Target: "t"}))
	assert.Equal(t, pseudonym.Message{Message: ref(head + `"message","irc",null,null,"m"]`)}, ring[0].Message("irc", pseudonym.Message{Message: "m"}))
	assert.Equal(t, ref(`["openclaw.audit.execution-identity.v1","principal","`+ring[0].Domain()+`:person","p"]`), ring[0].Principal("person", "p"))
	assert.NotContains(t, fmt.Sprintf("%v %+v", ring, ring[0]), "7")
}

func TestOpenClawsVectors(t *testing.T) {
	data, err := os.ReadFile("../../../shared/openclaw/hmac-vectors.json")
	if err != nil {
		t.Skip("the recorded vectors are not here")
	}
	var vectors struct {
		KeyHex, KeyID      string
		Message, Execution []struct{ Kind, Channel, AccountID, ConversationID, Scope, Value, Ref string }
	}
	require.NoError(t, json.Unmarshal(data, &vectors, json.MatchCaseInsensitiveNames(true)))
	ring, err := pseudonym.Parse(vectors.KeyID + ":" + vectors.KeyHex)
	require.NoError(t, err)
	require.NotEmpty(t, vectors.Message)
	for _, v := range vectors.Message {
		ids := pseudonym.Message{Account: v.AccountID, Conversation: v.ConversationID}
		slot := map[string]*string{"account": &ids.Account, "actor": &ids.Actor, "conversation": &ids.Conversation, "message": &ids.Message, "target": &ids.Target}[v.Kind]
		*slot = v.Value
		ids = ring[0].Message(v.Channel, ids)
		assert.Equal(t, v.Ref, *slot)
	}
	for _, v := range vectors.Execution {
		assert.Equal(t, v.Ref, ring[0].Execution(v.Kind, v.Scope, v.Value))
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range []string{keyText, "\uFEFF" + keyText + "\r\n", "", keyText + "0", keyText + "\n" + keyText, keyID} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		ring, err := pseudonym.Parse(text)
		if err != nil {
			assert.NotContains(t, err.Error(), "0707")
			return
		}
		again, err := pseudonym.Parse(ring.Text())
		require.NoError(t, err)
		assert.Equal(t, ring.Oldest().Domain(), again.Oldest().Domain())
	})
}

func TestRacingWritersShareOneKeyAndRotationsLoseNone(t *testing.T) {
	file := pseudonym.File(filepath.Join(t.TempDir(), "new", "ledger.key"))
	_, err := file.Load()
	require.ErrorIs(t, err, fs.ErrNotExist)
	assert.NotContains(t, err.Error(), "ledger.key")

	first := make([]string, 8)
	var group sync.WaitGroup
	for i := range first {
		group.Go(func() {
			if ring, err := file.LoadOrCreate(); assert.NoError(t, err) {
				first[i] = ring.Oldest().ID()
			}
			_, err := file.Rotate()
			assert.NoError(t, err)
		})
	}
	group.Wait()
	ring, err := file.Load()
	require.NoError(t, err)
	assert.Len(t, ring, len(first)+1)
	for _, id := range first {
		assert.Equal(t, ring.Oldest().ID(), id)
	}
	info, err := os.Stat(string(file))
	require.NoError(t, err)
	assert.Equal(t, fs.FileMode(0o600), info.Mode().Perm())
}

func TestLocateKeepsTheKeyOutsideTheLedger(t *testing.T) {
	root := t.TempDir()
	t.Setenv("HOME", root)
	t.Setenv("XDG_CONFIG_HOME", root)
	ledger, link := filepath.Join(root, "ledger"), filepath.Join(root, "link")
	require.NoError(t, os.Mkdir(ledger, 0o700))
	require.NoError(t, os.Symlink(ledger, link))

	file, err := pseudonym.Locate(ledger+"/", "")
	require.NoError(t, err)
	assert.EqualValues(t, ledger+".key", file)
	for _, path := range []string{filepath.Join(ledger, "k"), filepath.Join(link, "new", "k")} {
		_, err = pseudonym.Locate(ledger, path)
		require.ErrorContains(t, err, "inside the ledger")
	}

	one, err := pseudonym.Locate("s3://bucket/one", "")
	require.NoError(t, err)
	same, _ := pseudonym.Locate("s3://bucket/one/", "")
	other, _ := pseudonym.Locate("s3://bucket/two", "")
	assert.True(t, strings.HasPrefix(string(one), root))
	assert.Equal(t, one, same)
	assert.NotEqual(t, one, other)
}

func TestAProvisionalKeyThatTheLedgerNamesIsKept(t *testing.T) {
	file := pseudonym.File(filepath.Join(t.TempDir(), "key"))
	proposed, err := file.LoadOrPropose()
	require.NoError(t, err)
	_, err = file.LoadFinal(proposed[0].ID())
	require.NoError(t, err)
	kept, err := file.Load()
	require.NoError(t, err)
	require.Equal(t, proposed.Text(), kept.Text())
}

package writer

import (
	"regexp"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/auditlake/auditlake/schema"
)

// A gateway may pass on whatever a model gave as a tool's name, so only what has the form of a name is stored.
// A name that looks like content is not stored.

const (
	maxNameLength = 128
	maxNameWords  = 4
	// separators join the parts of a machine name, and are rare inside a sentence.
	separators = "_-.:/@"
)

// toolName returns trimmed text in the form that is stored, and whether it is a name.
func toolName(text string) (name string, ok bool) {
	if schema.IsCode(text) {
		return text, true
	}
	if len(text) > 16*maxNameLength { // no normalization shortens text that much
		return "", false
	}
	words := strings.FieldsFunc(norm.NFC.String(text), func(r rune) bool { return unicode.Is(unicode.Zs, r) })
	name = strings.Join(words, " ")
	switch {
	case utf8.RuneCountInString(name) > maxNameLength || !hasNameCharacters(name) || holdsKey(name) || isUnspacedSentence(name):
		return "", false
	case len(words) == 1:
		return name, !isLocation(name)
	}
	return name, len(words) <= maxNameWords && !slices.ContainsFunc(words, notPlain.MatchString) && !isCommand(words) && !slices.ContainsFunc(words, marksSentence)
}

// hasNameCharacters allows marks and joiners only where a script needs them, since long or invisible runs can carry data.
func hasNameCharacters(name string) bool {
	const mostMarks, nonJoiner, joiner = 4, '\u200c', '\u200d'
	room, named := 0, false
	for _, r := range name {
		switch {
		case r >= utf8.RuneSelf && unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point):
			return false
		case unicode.IsLetter(r):
			room, named = mostMarks, true
		case unicode.IsDigit(r) || strings.ContainsRune(separators+" ·・་", r): // the last three separate words or syllables
			room = 0
		case room > 0 && unicode.IsMark(r):
			room--
		case room > 0 && (r == nonJoiner || r == joiner):
			room /= 3 // a mark may still follow, but not a run of joiners
		default:
			return false
		}
	}
	return named
}

// holdsKey looks for a long unbroken run of letters and digits, as in a token or a hash.
func holdsKey(name string) bool {
	length, digits := 0, 0
	for _, r := range name {
		if r >= utf8.RuneSelf || !unicode.IsLetter(r) && !unicode.IsDigit(r) {
			length, digits = 0, 0
			continue
		}
		if length++; unicode.IsDigit(r) {
			digits++
		}
		if length >= 24 && digits >= 3 {
			return true
		}
	}
	return false
}

var (
	location = regexp.MustCompile(`(?i)^[/.]|/$|[:./]/|/\.|(/.*){4}|^(home|users|root|etc|var|tmp|usr|mnt|opt|srv|src)/.*/` + // a path or a URL
		`|^www\.|^[^/]*\.(com|org|net|edu|gov|io|ai|co|app|dev|local|internal|uk|de|fr|jp|cn|ru)(:\d+)?/|^localhost\b|(\d+\.){3}\d` + // a host
		`|[^/]@.*\.\pL{2}`) // an e-mail address, but not tool@1.2 or @scope/tool.get
	fileTypes = wordSet(`txt md rst pdf doc docx xls xlsx ppt pptx odt rtf csv tsv json jsonl yaml yml toml ini conf cfg xml html htm env pem key crt
		log db sqlite sql bak zip tar gz png jpg jpeg gif svg mp3 mp4 mov wav sh py js ts tsx jsx go rs rb php java c h cpp cs exe`)
)

// isLocation reports whether a word is a path, a file's name, a URL or an e-mail address.
func isLocation(word string) bool {
	dot := strings.LastIndexByte(word, '.')
	return dot >= 0 && fileTypes[strings.ToLower(word[dot+1:])] || strings.ContainsAny(word, "/@.") && location.MatchString(word)
}

// notPlain matches an option, a path, an address or a long number among several words.
var notPlain = regexp.MustCompile(`^-|-$|[_.:/@]|\p{Nd}{4}|\p{Nd}-\p{Nd}`)

var (
	programs = wordSet(`apt apt-get awk aws az base64 bash brew bun cargo cat cd chmod chown cmd cp crontab curl dd deno df dig docker dotnet du echo env eval
		exec export gcc gcloud gh git go gpg gradle grep head helm java jq kill killall kubectl less ln ls make man mkdir mount mv mvn mysql nano nc node npm npx
		nslookup openssl passwd perl php ping pip pip3 pkill pnpm podman powershell printenv printf ps psql pwsh pytest python python3 redis-cli rg rm rmdir rsync
		ruby scp sed service sh shutdown sleep source sqlite3 ssh su sudo systemctl tail tar tee terraform touch unzip uv vi vim wc wget which xargs yarn yum zip zsh`)
	statement = regexp.MustCompile(`(?i)^(select .+ from|insert into|delete from|update .+ set|(drop|alter|truncate|create) (table|database|user)) `)
)

// isCommand goes by letter case: "git status" is a command, and "Git Status" a name.
func isCommand(words []string) bool {
	return programs[words[0]] || statement.MatchString(strings.Join(words, " "))
}

// sentenceWords are pronouns, auxiliary verbs and courtesies, which names do without.
var sentenceWords = wordSet(`i me my mine you your we our he him his she her they them their this that these those
	am is are was were been has have had does did will would should could must not what why how when where who please thanks thank sorry hello hi dear yes
	ich mein meine mir du dein wir ist sind nicht bitte je moi mon mes tu vous nous est sont merci yo mi mis usted está soy gracias hola meu minha você não
	я мне меня мой моя ты вы мы это не пожалуйста أنا أنت فضلك मैं मेरा मेरी मुझे आप है हैं कृपया 나는 내 저는 제`)

func marksSentence(word string) bool { return sentenceWords[strings.ToLower(word)] }

// unspacedSentence matches pronouns, courtesies and the endings of sentences in Chinese, Japanese, Thai and Korean.
var unspacedSentence = regexp.MustCompile(`[我你您她吗嗎吧呢]|^[请請][^求假]|私[のはがにを]|です|ま(す|した|せん)|ください|下さい|[ってんしい][てでた]$` +
	`|ครับ|ค่ะ|ฉัน|กรุณา|(세요|[어아해에예]요|니다|줘)$`)

// isUnspacedSentence judges scripts that leave no space between words by their number of letters.
func isUnspacedSentence(name string) bool {
	const most = 24 // an ideograph counts twice
	length, ascii := 0, true
	for _, r := range name {
		switch ascii = ascii && r < utf8.RuneSelf; {
		case r < utf8.RuneSelf:
			if strings.ContainsRune(separators, r) {
				length = 0
			}
		case unicode.Is(unicode.Han, r):
			length += 2
		case unicode.IsLetter(r) && unicode.In(r, unicode.Hiragana, unicode.Katakana, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar, unicode.Tibetan):
			length++
		}
		if length > most {
			return true
		}
	}
	return !ascii && unspacedSentence.MatchString(name)
}

func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

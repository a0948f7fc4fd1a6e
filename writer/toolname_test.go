package writer

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var realNames = []string{
	"exec", "mcp__plugin_example-browser-kit_example-browser-kit__read_console_lines", "mcp__1a59c906-04da-521d-bda7-7f71b9f9e01c__search_issues_and_pull_requests",
	strings.Repeat("n", 128), strings.Repeat("я", 128), "github/create_issue", "users/list", "slack/chat.postMessage", "io.github.ann/weather/forecast.get",
	"@scope/server/tool", "@scope/files.read", "search@v2", "lookup@1.2.3", "Web Search", "web search", "Git Status", "Delegate work to coworker", "DALL-E 3",
	"Microsoft 365 Search", "find files", "Create Table", "Größe_ändern", "Tìm kiếm web", "Поиск в интернете", "検索", "ウェブ検索", "ファイルを読み込む", "ファイル・検索",
	"发送请求", "请求工具", "天气服务__获取当前城市的天气信息", "웹 검색", "ค้นหาข้อมูลบนเว็บ", "वेब खोज", "جست\u200cوجو", "ශ්\u200dරී", "بحث الويب", "འཚོལ་བཤེར",
}

func TestRealNamesSurvive(t *testing.T) {
	for _, text := range realNames {
		name, ok := toolName(text)
		assert.True(t, ok, text)
		assert.Equal(t, text, name)
	}
	for text, want := range map[string]string{"cafe\u0301": "café", "Web\u00a0 Search": "Web Search", strings.Repeat("e\u0301", 128): strings.Repeat("é", 128)} {
		name, ok := toolName(text)
		assert.True(t, ok, text)
		assert.Equal(t, want, name)
	}
}

var content = map[string][]string{
	"commands": {
		"rm -rf /", "ls -la", "cat notes.txt", "git push origin main", "git status", "npm install lodash", "echo hunter2", "sudo reboot", "mytool --force", "deploy prod/eu",
		"cat /home/ann/notes.txt | grep pin", "a;b", "$(id)", "Bash(git status)", "KEY=value", "DROP TABLE users", "select name from users", `{"path":"a"}`, "ls\nid",
	},
	"locations": {
		"/etc/passwd", "./run", "../a", "~/notes", "C:/Users/ann", `C:\Users`, "docs/salaries.xlsx", "home/ann/notes", "a/.ssh/id_rsa", "a/b/c/d/e", "給与明細.pdf", "reports/",
		"https://example.com", "example.com/private", "www.example.se/a", "10.0.0.1/admin", "ann@example.com", "änn@exämple.de", "root@10.0.0.1", "git@host.org:a/b",
	},
	"sentences": {
		"Send the report to Ann", "my password is hunter2", "Please delete everything", "What happened", "Call Ann.", "Ann, call back", "call 555-010", "pin 4711",
		"мой пароль qwerty", "Ich bin krank", "请把密码发给张三", "我生病了", "明天下午三点在北京总部开会讨论裁员", "私のパスワード", "会議をキャンセルして", "検索。",
		"กรุณาส่งรหัสผ่าน", "พรุ่งนี้มีประชุมเรื่องเงินเดือนของพนักงานทุกคนที่สำนักงานใหญ่", "비밀번호를 알려주세요",
	},
	"codes": {
		strings.Repeat("n", 129), strings.Repeat("n", 1<<20), "sk-" + strings.Repeat("a1B2c3D4", 10), "ids/" + strings.Repeat("0f", 16), "4111 1111", "///", "🔍",
		"a\u202eb", "a\u200bb", "a\ufe01\ufe02", "a\u3164", "a\u200d\u200c\u200d", "\u0301a", "x" + strings.Repeat("\u0316", 5), "caf\xe9",
	},
}

func TestContentIsNoName(t *testing.T) {
	for kind, texts := range content {
		for _, text := range texts {
			_, ok := toolName(text)
			assert.False(t, ok, "%s: %.80q", kind, text)
		}
	}
}

func FuzzToolName(f *testing.F) {
	for _, text := range append(content["commands"], realNames...) {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		name, ok := toolName(text)
		if !ok {
			return
		}
		require.True(t, utf8.ValidString(name) && name != "" && utf8.RuneCountInString(name) <= maxNameLength)
		require.False(t, strings.ContainsFunc(name, unicode.IsControl) || strings.ContainsAny(name, `"'$|;=\<>`))
		again, ok := toolName(name)
		require.True(t, ok)
		require.Equal(t, name, again)
	})
}

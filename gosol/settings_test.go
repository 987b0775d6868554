package gosol

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAnEmptyFileMeansTheDefaultsAndSaysSo(t *testing.T) {
	for _, content := range []string{"", "\ufeff", "\r\n# nothing\r\n", "SESSION_HOST =", "SESSION_HOST = \r\nSESSION_PASSWORD =\r\n"} {
		path := filepath.Join(t.TempDir(), "session.properties")
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		s, err := readSettings(path)
		if err != nil || s.hosts != "" || len(s.skipped) != 1 || !strings.Contains(s.skipped[0].Error(), "no SESSION_HOST") {
			t.Errorf("%q: got %+v, error %v", content, s, err)
		}
	}
}

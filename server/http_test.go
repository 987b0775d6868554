package server

import (
	"log/slog"
	"net"
	"net/http"
	"strings"
	"testing"
)

func TestEveryHTTPPathIsServedAndGuarded(t *testing.T) {
	s := start(t, Options{Memory: true, Listen: "127.0.0.1:0", AllowOrigins: []string{"https://app.example"}})
	client := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	for path, served := range map[string]int{"/": 101, "/flep": 101, "/v1/stats": 200} {
		for origin, want := range map[string]int{"https://app.example": served, "https://other.example": 403} {
			request, _ := http.NewRequest(http.MethodGet, "http://"+s.HTTPAddr()+path, nil)
			request.Header = http.Header{"Origin": {origin}, "Connection": {"Upgrade"}, "Upgrade": {"websocket"},
				"Sec-Websocket-Version": {"13"}, "Sec-Websocket-Key": {"AAAAAAAAAAAAAAAAAAAAAA=="}}
			response, err := client.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			if response.Body.Close(); response.StatusCode != want {
				t.Errorf("%s from %s: %s", path, origin, response.Status)
			}
		}
	}
	response, err := client.Post("http://"+s.HTTPAddr()+"/v1/publish?log=a", "", strings.NewReader("by HTTP"))
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	expectAnswers(t, s.Addr(), "PICK a 0\n", "+by HTTP\r\n")
}

func TestBrokersSideBySideFindTheirOwnHTTPPorts(t *testing.T) {
	first := start(t, Options{Memory: true, Listen: "127.0.0.1:0"})
	second := start(t, Options{Memory: true, Listen: "127.0.0.1:0"})
	if first.HTTPAddr() == second.HTTPAddr() || portOf(first.HTTPAddr()) == portOf(DefaultHTTP) {
		t.Errorf("they are at %s and %s", first.HTTPAddr(), second.HTTPAddr())
	}
	options, taken := Options{Logger: slog.New(slog.DiscardHandler)}, first.HTTPAddr()
	if _, err := listenHTTP(options, portOf(DefaultListen), taken); err == nil {
		t.Error("a broker on the usual FLEP port left the usual HTTP port to another program")
	}
	listeners, err := listenHTTP(options, "4000", taken)
	if err != nil {
		t.Fatal(err)
	}
	for _, listener := range listeners {
		if listener.Close(); !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
			t.Errorf("it is at %s", listener.Addr())
		}
	}
}

func TestWrongHTTPOptionsLeaveTheFolderFree(t *testing.T) {
	taken, folder := start(t, Options{Memory: true, Listen: "127.0.0.1:0"}).HTTPAddr(), t.TempDir()
	for want, options := range map[string]Options{
		"the HTTP port":           {HTTP: taken},
		"cannot allow the origin": {AllowOrigins: []string{"app.example"}},
		"cannot allow the host":   {AllowHosts: []string{"http://broker"}},
		"batch size":              {BatchSize: -1},
	} {
		options.DataDir, options.Listen = folder, "127.0.0.1:0"
		if _, err := Start(options); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	start(t, Options{DataDir: folder, Listen: "127.0.0.1:0"})
}

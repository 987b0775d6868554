package server

import (
	"errors"
	"regexp"
	"strings"
	"testing"

	"github.com/sluicemq/sluice"
)

var tokenText = regexp.MustCompile(`sluice_\w+`)

func TestATokenThatEndsItsOwnLoginIsStillTold(t *testing.T) {
	c := newTrio(t).start(nodeNames...)
	tokenFrom := func(node, commands string) string {
		t.Helper()
		var answers strings.Builder
		_, _ = c.stream(node, commands).WriteTo(&answers) // the broker closes the connection
		if !tokenText.MatchString(answers.String()) {
			t.Fatalf("node %s answered %q", node, &answers)
		}
		return tokenText.FindString(answers.String())
	}
	roles := c.roles("default")
	token := tokenFrom(roles[1], "PUSH t forwarded\nUSER.ADD root TOKEN\n")
	token = tokenFrom(roles[2], "AUTH "+token+"\nUSER.SECRET root TOKEN\n")
	for _, node := range roles[:2] {
		client := c.connect(node, sluice.WithToken(token), sluice.WithThisNode(), sluice.WithReconnectRetries(0))
		token = got(client.SetSecret(c.ctx, "root", sluice.Secret{Token: true})).Token
	}
	expectAnswers(t, c.nodes["a"].Addr(), "AUTH "+token+"\nPICK t 0\n", "+OK\r\n+forwarded\r\n")
}

func TestAClientIsListedByItsLatestName(t *testing.T) {
	g := startGuarded(t, Options{})
	socket := got(g.socket("ws://"+g.HTTPAddr()+"/flep", "Authorization: Bearer "+g.addUser("ann", "default", sluice.Secret{Token: true})))
	for _, name := range []string{"before", "after"} {
		g.has(g.exchange(socket, "CLIENT SETNAME "+name+"\n"), "+OK")
		g.has(g.exchange(socket, "CONNECTION.LIST\n"), `"client":"`+name+`"`)
	}
}

func TestAResponderCanAnswerOnlyTheRequestsThatItGot(t *testing.T) {
	g := startGuarded(t, Options{})
	heard := make(chan string, 1)
	got(g.root.Subscribe(g.ctx, "ask", func(m sluice.Message) {
		heard <- m.ReplyTo()
		_ = g.root.Respond(g.ctx, m, nil) // or else the request fails
	}))
	ann := g.connect(sluice.WithToken(g.addUser("ann", "default", sluice.Secret{Token: true})))
	ask := func() (inbox, request string) {
		got(ann.Request(g.ctx, "ask", nil))
		reply := <-heard
		at := strings.LastIndexByte(reply, '/')
		return reply[:at], reply[at+1:]
	}
	inbox, first := ask()
	if _, second := ask(); len(first) < 8 || first[:len(first)-2] == second[:len(second)-2] {
		t.Errorf("%q gives %q away", first, second)
	}
	if _, err := g.root.Subscribe(g.ctx, inbox, func(sluice.Message) {}); !errors.Is(err, sluice.ErrForbidden) {
		t.Errorf("listening in another's inbox gave %v", err)
	}
}

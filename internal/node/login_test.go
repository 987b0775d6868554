package node_test

import (
	"testing"

	"github.com/sluicemq/sluice/internal/node"
	"github.com/sluicemq/sluice/internal/wire"
)

func TestTheFirstUserIsAnOperatorAndEndsAnonymousSessions(t *testing.T) {
	r := start(t, node.Options{})
	anyone := r.login(node.Login{User: "whoever", Password: "whatever", Namespace: "team"})
	r.ok(push(anyone, "log", 1))
	info, err := anyone.AddUser(t.Context(), wire.UserConfig{Name: "ada", Secret: wire.Secret{Token: true}})
	r.ok(err)
	<-anyone.Done()
	r.is(anyone.Err(), wire.NoAuth)
	r.is(push(anyone, "log", 1), wire.NoAuth)
	r.refuses(node.Login{}, wire.NoAuth)
	if id := r.login(node.Login{Token: info.Token}).Identity(); !id.Operator || id.User != "ada" || !id.LoginRequired {
		t.Errorf("the first user is %+v", id)
	}
}

package server

import (
	"net"
	"slices"
	"strings"
	"sync"

	"github.com/sluicemq/sluice/internal/broker"
	"github.com/sluicemq/sluice/internal/flep"
	"github.com/sluicemq/sluice/internal/httpapi"
	"github.com/sluicemq/sluice/internal/siq"
	"github.com/sluicemq/sluice/internal/web"
	"github.com/sluicemq/sluice/internal/ws"
)

func newGuard(options Options) (*web.Guard, error) {
	hosts := slices.Clone(options.AllowHosts)
	if slices.Contains(options.AllowOrigins, web.Anything) || slices.Contains(hosts, web.Anything) {
		options.Logger.Warn("with * allowed, any web page that is opened where this broker can be reached can read, publish and delete")
	}
	if host, _, _ := net.SplitHostPort(strings.TrimSpace(options.HTTP)); host != "" && host != web.Anything {
		hosts = append(hosts, host)
	}
	return web.NewGuard(options.AllowOrigins, hosts)
}

// serve starts every protocol on its listeners, which are handed over. Once stop has returned,
// nothing is inside the broker.
func serve(b *broker.Broker, p ports, guard *web.Guard, options Options) (stop func()) {
	commands := flep.NewServer(b, flep.Options{Logger: options.Logger, IdleTimeout: options.IdleTimeout})
	sockets := ws.NewHandler(commands.ServeConn)
	buffered := siq.NewHandler(b, siq.Options{Logger: options.Logger, BatchSize: options.BatchSize})
	api := httpapi.New(b, httpapi.Options{})
	front := web.NewServer(web.Options{Logger: options.Logger, Guard: guard, Buffered: buffered, FLEP: sockets, API: api})
	for _, listener := range p.flep {
		commands.Serve(listener)
	}
	for _, listener := range p.http {
		front.Serve(listener)
	}
	return func() {
		// Side by side, so that their waits for slow clients do not add up.
		var closing sync.WaitGroup
		api.Close()
		closing.Go(front.Close)
		closing.Go(buffered.Close)
		commands.Close()
		sockets.Close()
		closing.Wait()
	}
}

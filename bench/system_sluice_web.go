package main

import (
	"context"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"github.com/sluicemq/sluice"
)

const flepPath = "/flep"

func (s sluiceSystem) connectWeb(ctx context.Context, address string) (io.Closer, error) {
	// The WebSocket has the TLS and the login.
	return connectSluice(ctx, security{}, address, sluice.WithDialer(func(ctx context.Context, _, address string) (net.Conn, error) {
		return dialWebSocket(ctx, s.security, address+flepPath)
	}))
}

// idleScript is the session that Sluice's own clients open for their subscriptions, with their keepalive.
func (sluiceSystem) idleScript(topic string) idleScript {
	return idleScript{
		path: flepPath,
		hello: respCommand("SESSION", `{"version":1,"keepalive_ms":3000}`) +
			respCommand("FLOW.LIVE", "1", "1048576", `{"patterns":["`+topic+`"]}`),
		ready: "+OK\r\n", ping: "+beat\r\n", pong: respCommand("PING"),
	}
}

// webSocket is a connection whose binary messages are one stream.
type webSocket struct {
	net.Conn
	socket *websocket.Conn
}

func dialWebSocket(ctx context.Context, s security, target string) (webSocket, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, s.webURL(target), &websocket.DialOptions{
		HTTPHeader: s.webHeader(), HTTPClient: &http.Client{Transport: &http.Transport{TLSClientConfig: s.tlsConfig()}},
	})
	if err != nil {
		return webSocket{}, err
	}
	return webSocket{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket}, nil
}

// Close does not wait for the broker, which may have been killed.
func (w webSocket) Close() error { return w.socket.CloseNow() }

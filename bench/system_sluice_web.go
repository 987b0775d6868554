package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/coder/websocket"

	"github.com/sluicemq/sluice"
)

const flepPath = "/flep"

func (sluiceSystem) connectWeb(ctx context.Context, address string) (io.Closer, error) {
	return connectSluice(ctx, address, sluice.WithDialer(func(ctx context.Context, _, address string) (net.Conn, error) {
		return dialWebSocket(ctx, address+flepPath)
	}))
}

// idleScript is the session that Sluice's own clients open for their subscriptions, with their keepalive.
func (sluiceSystem) idleScript(topic string) idleScript {
	command := func(words ...string) string {
		text := fmt.Sprintf("*%d\r\n", len(words))
		for _, word := range words {
			text += fmt.Sprintf("$%d\r\n%s\r\n", len(word), word)
		}
		return text
	}
	return idleScript{
		path: flepPath,
		hello: command("SESSION", `{"version":1,"keepalive_ms":3000}`) +
			command("FLOW.LIVE", "1", "1048576", `{"patterns":["`+topic+`"]}`),
		ready: "+OK\r\n", ping: "+beat\r\n", pong: command("PING"),
	}
}

// webSocket is a connection whose binary messages are one stream.
type webSocket struct {
	net.Conn
	socket *websocket.Conn
}

func dialWebSocket(ctx context.Context, target string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	socket, _, err := websocket.Dial(ctx, "ws://"+target, nil)
	if err != nil {
		return nil, err
	}
	return webSocket{websocket.NetConn(context.Background(), socket, websocket.MessageBinary), socket}, nil
}

// Close does not wait for the broker, which may have been killed.
func (w webSocket) Close() error { return w.socket.CloseNow() }

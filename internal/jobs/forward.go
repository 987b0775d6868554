package jobs

import (
	"errors"
	"net"

	"github.com/sluicemq/sluice/internal/forward"
	"github.com/sluicemq/sluice/internal/node"
	"github.com/sluicemq/sluice/internal/wire"
)

// In a cluster, the leader of the default namespace serves the job ports of all nodes.
const (
	connectionService = "job ports"
	reportsService    = "job reports"
)

func (s *Server) acceptForwarded() {
	if s.stopForwarded = func() {}; s.options.Peers == nil {
		return
	}
	forward.Accept(s.options.Peers, connectionService, func(socket net.Conn, port Port) { s.ServeConn(min(max(port, 0), portCount-1), socket) })
	s.stopForwarded = forward.AcceptFrames(s.options.Peers, reportsService, s.takeForwarded)
}

// forwardUnless serves the connection through the leader, if err says that it is another node.
// Otherwise it returns why the connection is refused.
func (p *peer) forwardUnless(err error) error {
	away, ok := errors.AsType[*node.Elsewhere](err)
	if !ok {
		return err
	}
	upstream, err := forward.Dial(p.context, away, connectionService, p.socket, p.port)
	if err == nil {
		upstream.Splice(p.context, p.socket, p.socket)
	}
	return err
}

// forwardUnless takes reports over. The leader counts those that reach it.
func (q *datagramQueue) forwardUnless(reports *batch, err error) {
	if away, ok := errors.AsType[*node.Elsewhere](err); ok {
		err = q.toLeader.Send(away, reportsService, reports.records.B)
	}
	if err != nil {
		reports.abandon(err)
	} else {
		reports.release()
	}
}

// takeForwarded borrows the records of reports that another node has checked.
func (s *Server) takeForwarded(records []byte) {
	reports := batch{server: s, port: "UDP"}
	reports.grow(len(records))
	reports.records.B = append(reports.records.B, records...)
	for size := wire.RecordSize(records); size > 0; size = wire.RecordSize(records) {
		records, reports.count = records[size:], reports.count+1
	}
	if count := reports.count; !s.datagrams.put(reports) {
		s.overflow.Add(uint64(count))
	}
}

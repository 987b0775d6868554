package node

import "github.com/sluicemq/sluice/internal/memory"

// Memory returns the shares of the budget, which all namespaces and ports have in common.
func (n *Node) Memory() *memory.Shares { return n.shared.Memory() }

package wire

// ClusterStatus is a cluster as one of its nodes sees it.
type ClusterStatus struct {
	Node       string             `json:"node"`
	Majority   bool               `json:"majority"` // that node reaches one
	Nodes      []ClusterNode      `json:"nodes"`
	Namespaces []ClusterNamespace `json:"namespaces"`
}

// ClusterNode is a node of the roster.
type ClusterNode struct {
	Name    string `json:"name"`
	Address string `json:"address"` // for its peers
	FLEP    string `json:"flep,omitempty"`
	HTTP    string `json:"http,omitempty"`
	Up      bool   `json:"up"`
}

// ClusterNamespace is one Raft group.
type ClusterNamespace struct {
	Name     string           `json:"name"`
	Leader   string           `json:"leader,omitempty"` // none during an election
	Term     uint64           `json:"term,omitempty"`
	Replicas []ClusterReplica `json:"replicas"`
}

// ClusterReplica is one node's copy of a namespace.
type ClusterReplica struct {
	Node string `json:"node"`
	// Role is leader, follower, learner (it is catching up, and does not vote) or none.
	Role string `json:"role"`
	// Condition is whole, blank (no data yet), damaged, broken (it cannot be opened), unclaimed (data
	// that is not the cluster's) or unreachable.
	Condition string `json:"condition"`
	Applied   uint64 `json:"applied"` // the last journal entry
	Lag       uint64 `json:"lag"`     // committed entries that it has not synced
}

package limit

// LivePatterns is how many patterns one live subscription may have. It is above Patterns because
// a gosol session keeps all of its topics in one.
const LivePatterns = 10_000

"""One module for each rule about where a pod may go, with its words for a node that fails it."""

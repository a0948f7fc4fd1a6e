package ledger

import (
	"crypto/sha256"
	"slices"

	"golang.org/x/mod/sumdb/tlog"
)

// Tree is the Merkle tree of RFC 6962 whose leaves are a ledger's links, as they are stored. It keeps only what it needs to grow.
type Tree struct {
	Size int64 `json:"size"`
	// Subtrees holds the root of a complete subtree for each bit of Size, the largest first.
	Subtrees []Hash `json:"subtrees"`
}

// With returns the tree with one more link. Those of format 1 are not in it: the first leaf covers them through the hash chain.
func (t Tree) With(k *Link) Tree {
	if k.Tree == (Hash{}) {
		return t
	}
	kept, hash := len(t.Subtrees), tlog.RecordHash(k.Stored)
	for size := t.Size; size&1 == 1 && kept > 0; size >>= 1 {
		kept--
		hash = tlog.NodeHash(tlog.Hash(t.Subtrees[kept]), hash)
	}
	return Tree{t.Size + 1, append(t.Subtrees[:kept:kept], Hash(hash))}
}

// Root covers every link in the tree.
func (t Tree) Root() Hash {
	if len(t.Subtrees) == 0 {
		return sha256.Sum256(nil)
	}
	last := len(t.Subtrees) - 1
	root := tlog.Hash(t.Subtrees[last])
	for _, left := range slices.Backward(t.Subtrees[:last]) {
		root = tlog.NodeHash(tlog.Hash(left), root)
	}
	return Hash(root)
}

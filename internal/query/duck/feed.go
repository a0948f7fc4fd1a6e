package duck

import "C"

import (
	"runtime/cgo"
	"strconv"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// Block is some rows for a [Sieve].
type Block struct {
	Rows  int
	Terms []Term
}

// Term is a column of a block, in which nil stands for all zeros, and the value to compare it with.
type Term struct {
	Codes  []uint32
	Wanted uint32
}

// feed is the table function's progress through the blocks of one query.
type feed struct {
	blocks []Block
	// row is the next row of the first block, and position its place among all.
	row      int
	position uint32
}

//export feedBind
func feedBind(pointer unsafe.Pointer) {
	info := mapping.BindInfo{Ptr: pointer}
	handle := mapping.BindGetParameter(info, 0)
	defer mapping.DestroyValue(&handle)
	c := cgo.Handle(mapping.GetInt64(handle)).Value().(*Conn) //nolint:gosec // Select put it there
	integer := mapping.CreateLogicalType(mapping.TypeUInteger)
	defer mapping.DestroyLogicalType(&integer)
	mapping.BindAddResultColumn(info, "place", integer)
	for i := range c.feed.blocks[0].Terms {
		mapping.BindAddResultColumn(info, "code"+strconv.Itoa(i), integer)
		mapping.BindAddResultColumn(info, "wanted"+strconv.Itoa(i), integer)
	}
	mapping.BindSetBindData(info, unsafe.Pointer(c.self), nil) //nolint:gosec // C's own memory
}

//export feedInit
func feedInit(unsafe.Pointer) {}

//export feedFill
func feedFill(info, output unsafe.Pointer) {
	f := &(*cgo.Handle)(mapping.FunctionGetBindData(mapping.FunctionInfo{Ptr: info})).Value().(*Conn).feed
	chunk, size := mapping.DataChunk{Ptr: output}, 0
	for len(f.blocks) > 0 && size < vectorSize {
		rows := min(vectorSize-size, f.blocks[0].Rows-f.row)
		for i, term := range f.blocks[0].Terms {
			if codes := vector(chunk, 1+2*i)[size : size+rows]; term.Codes == nil {
				clear(codes)
			} else {
				copy(codes, term.Codes[f.row:])
			}
			fill(vector(chunk, 2+2*i)[size:size+rows], term.Wanted)
		}
		if size, f.row = size+rows, f.row+rows; f.row == f.blocks[0].Rows {
			f.blocks, f.row = f.blocks[1:], 0
		}
	}
	places, position := vector(chunk, 0)[:size], f.position
	for i := range places {
		places[i] = position
		position++
	}
	f.position = position
	mapping.DataChunkSetSize(chunk, mapping.IdxT(size)) //nolint:gosec // at most a vector
}

// fill doubles what it has written, since copy is many times quicker than a loop.
func fill(column []uint32, value uint32) {
	for done := copy(column, []uint32{value}); done < len(column); {
		done += copy(column[done:], column[:done])
	}
}

var vectorSize = int(mapping.VectorSize()) //nolint:gosec // 2048

//nolint:gosec // each vector of a chunk has room for this many values
func vector(chunk mapping.DataChunk, column int) []uint32 {
	return unsafe.Slice((*uint32)(mapping.VectorGetData(mapping.DataChunkGetVector(chunk, mapping.IdxT(column)))), vectorSize)
}

package duck

import "C"

import (
	"runtime/cgo"
	"strconv"
	"unsafe"

	"github.com/duckdb/duckdb-go/v2/mapping"
)

// Block is some rows for a [Sieve]: their times, and the dictionary codes of the fields to compare.
type Block struct {
	Times []int64
	// Codes holds a column for each field, in which nil stands for all zeros. Wanted holds the code to compare each with.
	Codes  [][]uint32
	Wanted []uint32
}

// feed is the table function's progress through the blocks of one query.
type feed struct {
	oldest, newest int64
	blocks         []Block
	width          int
	// row is the next row of the first block, and position its place among all.
	row      int
	position int32
}

// The columns of the table function. A pair of code and wanted follows for each field.
const (
	placeColumn = iota
	timeColumn
	oldestColumn
	newestColumn
	firstCodeColumn
)

//export feedBind
func feedBind(pointer unsafe.Pointer) {
	info := mapping.BindInfo{Ptr: pointer}
	handle := mapping.BindGetParameter(info, 0)
	defer mapping.DestroyValue(&handle)
	c := cgo.Handle(mapping.GetInt64(handle)).Value().(*Conn) //nolint:gosec // Select put it there
	add := func(name string, of mapping.Type) {
		logical := mapping.CreateLogicalType(of)
		defer mapping.DestroyLogicalType(&logical)
		mapping.BindAddResultColumn(info, name, logical)
	}
	add("place", mapping.TypeInteger)
	for _, name := range []string{"time", "oldest", "newest"} {
		add(name, mapping.TypeBigInt)
	}
	for i := range c.feed.width {
		add("code"+strconv.Itoa(i), mapping.TypeUInteger)
		add("wanted"+strconv.Itoa(i), mapping.TypeUInteger)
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
		block := &f.blocks[0]
		rows := copy(vector[int64](chunk, timeColumn)[size:], block.Times[f.row:])
		for i, codes := range block.Codes {
			if column := vector[uint32](chunk, firstCodeColumn+2*i)[size : size+rows]; codes == nil {
				clear(column)
			} else {
				copy(column, codes[f.row:])
			}
			fill(vector[uint32](chunk, firstCodeColumn+2*i+1)[size:size+rows], block.Wanted[i])
		}
		if size, f.row = size+rows, f.row+rows; f.row == len(block.Times) {
			f.blocks, f.row = f.blocks[1:], 0
		}
	}
	places := vector[int32](chunk, placeColumn)[:size]
	for i := range places {
		places[i] = f.position + int32(i) //nolint:gosec // below the size of a vector
	}
	f.position += int32(size) //nolint:gosec // likewise
	fill(vector[int64](chunk, oldestColumn)[:size], f.oldest)
	fill(vector[int64](chunk, newestColumn)[:size], f.newest)
	mapping.DataChunkSetSize(chunk, mapping.IdxT(size)) //nolint:gosec // likewise
}

// fill doubles what it has written, since copy is many times quicker than a loop.
func fill[T any](column []T, value T) {
	for done := copy(column, []T{value}); done < len(column); {
		done += copy(column[done:], column[:done])
	}
}

var vectorSize = int(mapping.VectorSize()) //nolint:gosec // 2048

//nolint:gosec // a chunk's vectors have room for this many values of their type
func vector[T int32 | uint32 | int64](chunk mapping.DataChunk, column int) []T {
	return unsafe.Slice((*T)(mapping.VectorGetData(mapping.DataChunkGetVector(chunk, mapping.IdxT(column)))), vectorSize)
}

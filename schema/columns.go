package schema

import (
	"reflect"
	"slices"
	"strings"
	"unsafe"

	"github.com/apache/arrow-go/v18/arrow"
)

// ColumnType is the type of a column's values.
type ColumnType int

// Column types.
const (
	Text ColumnType = iota
	Integer
	Timestamp
)

// Column reads and writes one stored field of a [Record].
type Column struct {
	Name string
	Type ColumnType
	// Required columns are never NULL.
	Required bool
	// Unique columns seldom repeat a value, so a dictionary would not help them.
	Unique bool

	families []Family
	inEvent  bool
	jsonName string
	// last puts a column after those of format 1, whose places a reader of CSV may rely on.
	last bool
	// Fields are reached by offset: reflection would cost more per value than encoding it does.
	offset  uintptr
	pointer bool
}

// Columns lists the columns of all families, in stored order.
var Columns = func() []*Column {
	var first, last []*Column
	for _, column := range columnsOf(reflect.TypeFor[Record](), 0) {
		if column.last {
			last = append(last, column)
		} else {
			first = append(first, column)
		}
	}
	return append(first, last...)
}()

var familyColumns = func() map[Family][]*Column {
	byFamily := map[Family][]*Column{}
	for _, column := range Columns {
		for _, family := range column.families {
			byFamily[family] = append(byFamily[family], column)
		}
	}
	byFamily[Summaries] = byFamily[Rollups]
	return byFamily
}()

// Columns lists the columns of the family, in stored order.
func (f Family) Columns() []*Column { return familyColumns[f] }

// foreignColumns holds, for each family, the columns that only others have.
var foreignColumns = func() map[Family][]*Column {
	byFamily := map[Family][]*Column{}
	for _, family := range Families {
		byFamily[family] = slices.DeleteFunc(slices.Clone(Columns), func(c *Column) bool {
			return len(c.families) == 0 || slices.Contains(c.families, family)
		})
	}
	return byFamily
}()

// Trim clears the fields that the record's family does not store.
func (r *Record) Trim() {
	r.SchemaVersion, r.EventType, r.Redaction = 0, "", ""
	for _, column := range foreignColumns[r.Family] {
		if column.Type == Text {
			column.SetText(r, "")
		} else {
			column.SetInt(r, nil)
		}
	}
}

// ColumnNamed returns the column of that name, or nil.
func ColumnNamed(name string) *Column {
	if i := slices.IndexFunc(Columns, func(c *Column) bool { return c.Name == name }); i >= 0 {
		return Columns[i]
	}
	return nil
}

// ArrowSchema describes a file with these columns.
func ArrowSchema(columns []*Column) *arrow.Schema {
	types := map[ColumnType]arrow.DataType{
		Text:      arrow.BinaryTypes.String,
		Integer:   arrow.PrimitiveTypes.Int64,
		Timestamp: arrow.FixedWidthTypes.Timestamp_ms,
	}
	fields := make([]arrow.Field, len(columns))
	for i, column := range columns {
		fields[i] = arrow.Field{Name: column.Name, Type: types[column.Type], Nullable: !column.Required}
	}
	return arrow.NewSchema(fields, nil)
}

// Text returns the value of a text column; "" is NULL.
func (c *Column) Text(r *Record) string { return *field[string](c, r, Text == c.Type) }

// SetText sets the value of a text column.
func (c *Column) SetText(r *Record, value string) { *field[string](c, r, Text == c.Type) = value }

// Int returns the value of an integer or timestamp column; nil is NULL.
func (c *Column) Int(r *Record) *int64 {
	if c.pointer {
		return *field[*int64](c, r, true)
	}
	if value := field[int64](c, r, c.Type != Text); *value != 0 || c.Required {
		return value
	}
	return nil
}

// SetInt sets the value of an integer or timestamp column. The record may keep the pointer.
func (c *Column) SetInt(r *Record, value *int64) {
	switch {
	case c.pointer:
		*field[*int64](c, r, true) = value
	case value == nil:
		*field[int64](c, r, c.Type != Text) = 0
	default:
		*field[int64](c, r, c.Type != Text) = *value
	}
}

// InEvent reports whether the column is a field of [Event].
func (c *Column) InEvent() bool { return c.inEvent }

// IsNull reports whether the record has no value in this column.
func (c *Column) IsNull(r *Record) bool {
	if c.Type == Text {
		return c.Text(r) == ""
	}
	return c.Int(r) == nil
}

func field[T string | int64 | *int64](c *Column, r *Record, typeMatches bool) *T {
	if !typeMatches {
		panic("schema: column accessed as the wrong type")
	}
	return (*T)(unsafe.Add(unsafe.Pointer(r), c.offset)) //nolint:gosec // the offset and type come from reflection on Record
}

func columnsOf(structType reflect.Type, base uintptr) []*Column {
	var columns []*Column
	for f := range structType.Fields() {
		if f.Type.Kind() == reflect.Struct {
			columns = append(columns, columnsOf(f.Type, base+f.Offset)...)
			continue
		}
		name, option, _ := strings.Cut(f.Tag.Get("col"), ",")
		if name == "" {
			continue
		}
		column := &Column{
			Name: name, Type: Integer, Required: option == "required", Unique: option == "unique",
			last: option == "last", offset: base + f.Offset, pointer: f.Type.Kind() == reflect.Pointer,
		}
		switch {
		case f.Type.Kind() == reflect.String:
			column.Type = Text
		case f.Type == reflect.TypeFor[Millis]():
			column.Type = Timestamp
		}
		if column.inEvent = structType != reflect.TypeFor[Record](); structType == reflect.TypeFor[Event]() {
			column.jsonName, _, _ = strings.Cut(f.Tag.Get("json"), ",")
		}
		in := strings.Split(f.Tag.Get("in"), ",")
		for _, family := range Families {
			if in[0] == "*" || slices.Contains(in, string(family)) {
				column.families = append(column.families, family)
			}
		}
		columns = append(columns, column)
	}
	return columns
}

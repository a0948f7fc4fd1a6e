// Package schema declares what auditlake stores and answers: the records of
// each family with their closed enums and validation, their Arrow schemas, and
// the parameters and results of every RPC. It does no I/O.
//
// A stored field is declared once, on [Event] or [Record]. Its struct tags give
// the JSON name, the column name and the families that have the column.
package schema

//go:build ignore

// This program writes sample.json: an invented debugging session, as a Chat
// Completions request, that is about twice the size of a window of
// 32,000 tokens.
//
//	go run testdata/sample.go >testdata/sample.json
package main

import (
	"encoding/json"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"strings"
)

type function struct {
	Name      string `json:"name"`
	Arguments string `json:"arguments"`
}

type call struct {
	ID       string   `json:"id"`
	Type     string   `json:"type"`
	Function function `json:"function"`
}

type message struct {
	Role       string `json:"role"`
	Content    string `json:"content"`
	ToolCalls  []call `json:"tool_calls,omitempty"`
	ToolCallID string `json:"tool_call_id,omitempty"`
}

var (
	messages []message
	random   = rand.New(rand.NewPCG(2027, 1))
)

func user(text string)      { messages = append(messages, message{Role: "user", Content: text}) }
func assistant(text string) { messages = append(messages, message{Role: "assistant", Content: text}) }

func tool(saying, name, arguments, output string) {
	id := fmt.Sprintf("call_%08x", random.Uint32())
	messages = append(messages,
		message{Role: "assistant", Content: saying, ToolCalls: []call{{id, "function", function{name, arguments}}}},
		message{Role: "tool", ToolCallID: id, Content: output})
}

func bash(saying, command, output string) {
	tool(saying, "bash", fmt.Sprintf(`{"command":%q}`, command), output)
}

func read(saying, path, content string) {
	tool(saying, "read", fmt.Sprintf(`{"path":%q}`, path), content)
}

func edit(saying, path, old, replacement string) {
	tool(saying, "edit", fmt.Sprintf(`{"path":%q,"old":%q,"new":%q}`, path, old, replacement), "Edited "+path)
}

func lines(n int, line func(i int) string) string {
	var b strings.Builder
	for i := range n {
		b.WriteString(line(i) + "\n")
	}
	return b.String()
}

var entities = strings.Fields("Order Shipment Customer Address Carrier Parcel Warehouse Return Label Route Depot Manifest")

func source(pkg, verb, extra string) string {
	return "package " + pkg + "\n\nimport (\n\t\"context\"\n\t\"fmt\"\n)\n\n" + extra + lines(len(entities), func(i int) string {
		name, table := entities[i], strings.ToLower(entities[i])+"s"
		return fmt.Sprintf(`// %[1]s%[2]s runs the %[4]s step for one row of %[3]s.
func (s *Service) %[1]s%[2]s(ctx context.Context, id int64) (*%[2]s, error) {
	row := s.db.QueryRowContext(ctx, "SELECT id, tenant, status, updated_at FROM %[3]s WHERE id = $1", id)
	var v %[2]s
	if err := row.Scan(&v.ID, &v.Tenant, &v.Status, &v.UpdatedAt); err != nil {
		return nil, fmt.Errorf("%[4]s %[3]s %%d: %%w", id, err)
	}
	return &v, nil
}
`, verb, name, table, pkg)
	})
}

func workerLog(n int, notable string) string {
	return lines(n, func(i int) string {
		at := fmt.Sprintf("02:%02d:%02d.%03d", i/60, i%60, random.IntN(1000))
		if i == n/2 {
			return at + " " + notable
		}
		return fmt.Sprintf("%s INFO export page=%d rows=500 tenant=t%03d took=%dms", at, i+1, random.IntN(400), 40+i+random.IntN(30))
	})
}

func testRun(ending string) string {
	return lines(4*len(entities), func(i int) string {
		name := "TestExport/" + entities[i/4] + "/" + []string{"empty", "one_page", "many_pages", "resume"}[i%4]
		return fmt.Sprintf("=== RUN   %s\n--- PASS: %[1]s (0.%02ds)", name, random.IntN(40))
	}) + ending
}

func rows(n int) string {
	return "   id    | tenant |  status   |     updated_at\n" + lines(n, func(i int) string {
		return fmt.Sprintf(" %7d | t%03d   | %-9s | 2026-11-30 23:59:%02d", 4_100_000+random.IntN(90_000), random.IntN(400),
			[]string{"shipped", "delivered", "returned"}[random.IntN(3)], 50+i*10/n)
	}) + fmt.Sprintf("(%d rows)", n)
}

func main() {
	const offsetQuery = "const pageQuery = `SELECT * FROM shipments ORDER BY updated_at LIMIT 500 OFFSET $1`\n\n"
	const keysetQuery = "const pageQuery = `SELECT * FROM shipments WHERE (updated_at, id) > ($1, $2) ORDER BY updated_at, id LIMIT 500`\n\n"
	messages = append(messages, message{Role: "system", Content: "You are a coding agent working in the parcel-service repository. Run the tests before you call anything done."})

	user("The nightly shipment export has duplicate rows and takes 40 minutes. Find out why and fix it. Never touch billing/, it is frozen for the audit.")
	bash("I'll start with last night's log.", "tail -n 380 /var/log/parcel/export.log", workerLog(380, "WARN export checksum mismatch: 212 rows written twice, 212 missing"))
	read("Each page is slower than the last. Now the exporter.", "export/export.go", source("export", "Write", offsetQuery))
	read("", "export/cursor.go", source("export", "Resume", ""))
	bash("Let me look at the rows around a page boundary.", `psql -c "SELECT id, tenant, status, updated_at FROM shipments ORDER BY updated_at OFFSET 91400 LIMIT 320"`, rows(320))
	assistant("The root cause is OFFSET paging ordered by updated_at alone. Hundreds of rows share a timestamp, so their order changes between pages, and each page also rescans everything before it.")

	user("Makes sense. Fix it, but the CSV columns must stay in the same order, because the carrier parses them by position.")
	edit("I'll use keyset paging on (updated_at, id) rather than a snapshot table, as it needs no extra storage.", "export/export.go", offsetQuery, keysetQuery)
	edit("", "export/cursor.go", "type Cursor struct{ Offset int }", "type Cursor struct {\n\tUpdatedAt time.Time\n\tID int64\n}")
	bash("", "go test -v ./export/...", testRun("--- FAIL: TestResumeFromSavedCursor (0.02s)\n    cursor_test.go:41: cannot decode saved cursor \"91500\"\nFAIL"))
	read("Cursors saved by the old code are plain numbers.", "export/cursor.go", source("export", "Resume", ""))
	edit("", "export/cursor.go", "return decode(saved)", "if isOffset(saved) {\n\treturn Cursor{}, nil // start again\n}\nreturn decode(saved)")
	bash("", "go test -v ./export/...", testRun("PASS\nok  \tparcel/export\t9.412s"))
	assistant("The export now pages by (updated_at, id) and the tests pass. A cursor saved by the old code restarts the export from the beginning. The columns are unchanged.")

	user("Try it on the staging copy.")
	bash("", "go run ./cmd/export -db staging -out /tmp/out.csv", workerLog(420, "WARN export slow query: Seq Scan on shipments, 1840ms"))
	read("No duplicates, but it still scans the table.", "store/shipments.go", source("store", "Load", ""))
	tool("", "write", `{"path":"migrations/0042_shipments_keyset.sql","content":"CREATE INDEX shipments_keyset ON shipments (updated_at, id);\n"}`, "Wrote migrations/0042_shipments_keyset.sql")
	assistant("The duplicates are gone. It turns out that no index covers (updated_at, id), so I added one in migration 0042.")

	user("That table takes writes all night. Always build indexes CONCURRENTLY here.")
	edit("", "migrations/0042_shipments_keyset.sql", "CREATE INDEX", "CREATE INDEX CONCURRENTLY")
	bash("", "go run ./cmd/migrate -db staging up", "error: CREATE INDEX CONCURRENTLY cannot run inside a transaction block (SQLSTATE 25001)")
	read("", "migrate/run.go", source("migrate", "Backfill", ""))
	edit("The runner wraps each file in a transaction unless it opts out.", "migrations/0042_shipments_keyset.sql", "CREATE", "-- no-transaction\nCREATE")
	bash("", "go run ./cmd/migrate -db staging up", "applied 0042_shipments_keyset in 48.2s")
	bash("", "go run ./cmd/export -db staging -out /tmp/out.csv", workerLog(420, "INFO export checksum ok so far"))
	assistant("With the index, the staging export takes 3 minutes 10 seconds, and its checksum matches the table's.")

	tool("", "todo_write", `{"todos":[{"content":"Page the shipment export by key","status":"completed"},`+
		`{"content":"Run migration 0042 in production, after Friday's freeze","status":"pending"}]}`, "The list was updated.")
	assistant("I have noted the production migration, which has to wait for the freeze to end.")

	user("Good. Does the returns export have the same bug?")
	read("", "returns/export.go", source("returns", "Export", strings.ReplaceAll(offsetQuery, "shipments", "returns")))
	bash("", `psql -c "SELECT id, tenant, status, updated_at FROM returns ORDER BY updated_at DESC LIMIT 300"`, rows(300))
	bash("", "tail -n 340 /var/log/parcel/returns.log", workerLog(340, "WARN export checksum mismatch: 3 rows written twice, 3 missing"))
	assistant("Yes: it has the same query, and last night it wrote 3 rows twice. The fix is to share the pager from export/ and to add migration 0043 for its index.")

	user("Do that, then write the release note.")
	edit("", "returns/export.go", "rows, err := s.db.QueryContext(ctx, pageQuery, offset)", `rows, err := export.Page(ctx, s.db, "returns", cursor)`)
	bash("", "go test -v ./returns/...", testRun("PASS\nok  \tparcel/returns\t7.903s"))
	assistant("The returns export uses the shared pager and its tests pass. Migration 0043 and the release note are next.")

	out := json.NewEncoder(os.Stdout)
	out.SetEscapeHTML(false)
	out.SetIndent("", " ")
	if err := out.Encode(struct {
		Messages []message `json:"messages"`
	}{messages}); err != nil {
		log.Fatal(err)
	}
}

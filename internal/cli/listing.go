package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/atoll/atoll/api/client"
	"github.com/atoll/atoll/api/wire"
)

type lister[Item any] func(*cli.Context, *client.Client, wire.Query) ([]Item, error)

// scoped makes a lister for a list that is filtered only by --repo.
func scoped[Item any](get func(*client.Client, context.Context, wire.Query) ([]Item, error)) lister[Item] {
	return func(c *cli.Context, api *client.Client, q wire.Query) ([]Item, error) { return get(api, c.Context, q) }
}

func filterFlag(name, values string) cli.Flag {
	return &cli.StringFlag{Name: name, Usage: "only those with this `" + strings.ToUpper(name) + "`: " + values}
}

// listCommand makes a command that prints a table. If limit is not 0, it prints that
// many of the newest items by default, oldest first.
func listCommand[Item any](usage string, limit int, get lister[Item], columns string, cells func(Item) []string, filters ...cli.Flag) *cli.Command {
	return adminCommand("list", "", usage, func(c *cli.Context, api *client.Client) (err error) {
		q := wire.Query{Page: wire.Page{Limit: c.Int("limit")}}
		if q.Scope, err = findScope(c.Context, api, c.String("repo")); err != nil {
			return err
		}
		if limit > 0 {
			q.Order = "desc"
		}
		items, err := get(c, api, q)
		if limit > 0 {
			slices.Reverse(items)
		}
		return present(c, items, err, func(t *table, items []Item) {
			t.row(strings.Fields(columns)...)
			for _, item := range items {
				t.filledRow(cells(item)...)
			}
		})
	}, append(filters, jsonFlag(),
		&cli.StringFlag{Name: "repo", Usage: "only a `REPO`, such as ops/infra, or one pull request, such as infra#12 or its URL"},
		&cli.IntFlag{Name: "limit", Value: limit, Usage: "the greatest `NUMBER` of items, or 0 for all"})...)
}

// detailCommand makes a command that prints every field of a record that is set.
func detailCommand[Item any](usage string, get func(*client.Client, context.Context, string) (Item, error)) *cli.Command {
	return adminCommand("show", "ID", usage, func(c *cli.Context, api *client.Client) error {
		item, err := get(api, c.Context, c.Args().First())
		return present(c, item, err, showFields)
	}, jsonFlag())
}

// showFields prints an item's fields by way of JSON, so that their names and order are
// the same as with --json.
func showFields[Item any](t *table, item Item) {
	data, _ := json.Marshal(item) // it came from JSON
	dec := json.NewDecoder(bytes.NewReader(data))
	for _, err := dec.Token(); err == nil && dec.More(); {
		var raw json.RawMessage
		name, _ := dec.Token()
		err = dec.Decode(&raw)
		value := string(raw)
		_ = json.Unmarshal(raw, &value) // only a string loses its quotes
		if value != "" && value != "[]" {
			t.row(name.(string)+":", value)
		}
	}
}

// idCommand makes a command that acts on a record without asking for confirmation.
func idCommand(name, usage string, do func(*client.Client, context.Context, string) error) *cli.Command {
	return adminCommand(name, "ID", usage, func(c *cli.Context, api *client.Client) error { return do(api, c.Context, c.Args().First()) })
}

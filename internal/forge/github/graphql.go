package github

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/atoll/atoll/internal/forge"
)

// variables are those of a GraphQL query.
type variables map[string]any

func (v variables) with(more variables) variables {
	all := variables{}
	maps.Copy(all, v)
	maps.Copy(all, more)
	return all
}

type graphqlError struct {
	Type, Message string
	// Path has the names of fields, and the indexes of items.
	Path       []any
	Extensions struct{ Code string }
}

// errUnknownField means that an Enterprise Server is too old for a query.
var errUnknownField = errors.New("this GitHub is too old")

// optional are the fields that a credential may be denied without harm. They
// belong to a private fork, to admins, to Actions, or to somebody's private App.
var optional = []any{"headRef", "headRepository", "branchProtectionRule", "refUpdateRule", "repositoryRuleset", "workflowRun", "app"}

// harmless reports whether the rest of the response can be used. Anything that
// was not found is null there, and the caller handles that.
func (e graphqlError) harmless() bool {
	return e.Type == "NOT_FOUND" || e.Type == "FORBIDDEN" && slices.ContainsFunc(optional, func(field any) bool { return slices.Contains(e.Path, field) })
}

// graphql sends a query or a mutation, and reads its data.
func (c *call) graphql(ctx context.Context, query string, vars variables, data any) (http.Header, error) {
	req, err := c.api.NewRequest(ctx, http.MethodPost, c.forge.site.graphql, map[string]any{"query": query, "variables": vars.with(nil)})
	if err != nil {
		return nil, forge.Refusal(c.op, err)
	}
	// Older Enterprise Servers return mergeStateStatus only with this header.
	req.Header.Set("Accept", "application/vnd.github.merge-info-preview+json")
	var reply struct {
		Data   *json.RawMessage
		Errors []graphqlError
	}
	resp, err := c.api.Do(req, &reply)
	if err != nil {
		return nil, c.failed(resp, err)
	}
	if fatal := slices.DeleteFunc(reply.Errors, graphqlError.harmless); len(fatal) > 0 {
		return nil, c.denied(fatal[0])
	}
	if reply.Data == nil {
		return nil, forge.BadResponse(c.op, errors.New("the answer has no data"))
	}
	if err := json.Unmarshal(*reply.Data, data); err != nil {
		return nil, forge.BadResponse(c.op, err)
	}
	return resp.Header, nil
}

func (c *call) denied(e graphqlError) *forge.Error {
	text := e.Message
	if e.Type == "FORBIDDEN" && len(e.Path) > 0 {
		text = fmt.Sprintf("the credential lacks the permission for %v: %s", e.Path[len(e.Path)-1], text)
	}
	err := errors.New(forge.SanitizeText(text, c.token))
	if e.Extensions.Code == "undefinedField" {
		return forge.BadResponse(c.op, fmt.Errorf("%w: %w", errUnknownField, err))
	}
	switch e.Type {
	case "FORBIDDEN", "INSUFFICIENT_SCOPES":
		c.invalidateToken()
		return &forge.Error{Op: c.op, Fault: forge.Refused, Status: http.StatusForbidden, Err: err}
	case "UNPROCESSABLE":
		return forge.Refusal(c.op, err)
	}
	return forge.BadResponse(c.op, err)
}

// selection is a part of a GraphQL query, with the variables that it needs.
type selection struct {
	// name names the query; params declares the variables, each after a comma.
	name, params, fields string
}

// askRepo reads fields of the call's repository, and the time by GitHub's clock.
func askRepo[T any](ctx context.Context, c *call, s selection, vars variables) (repo T, now time.Time, err error) {
	query := fmt.Sprintf(`query %s($owner: String!, $name: String!%s) {
		repository(owner: $owner, name: $name) { %s }
		identity: repository(owner: $owner, name: $name) { nameWithOwner }
	}`, s.name, s.params, s.fields)
	var data struct {
		Repository T
		Identity   *struct{ NameWithOwner string }
	}
	header, err := c.graphql(ctx, query, vars.with(variables{"owner": c.owner, "name": c.name}), &data)
	switch {
	case err != nil:
		return repo, now, err
	case data.Identity == nil:
		if c.forge.app != nil {
			c.forge.app.forget(c.owner)
		}
		hidden := fmt.Errorf("%s does not exist, or is hidden from the credential", c.fullName())
		return repo, now, &forge.Error{Op: c.op, Fault: forge.Refused, Status: http.StatusNotFound, Err: hidden}
	case !strings.EqualFold(data.Identity.NameWithOwner, c.fullName()): // GraphQL follows a rename silently
		return repo, now, forge.Renamed(c.op, 0)
	}
	return data.Repository, forge.ServerTime(header), nil
}

// checkVisible fails if the credential may not see the repository. GitHub
// answers 404 for that too, so callers use it to interpret a 404.
func (c *call) checkVisible(ctx context.Context) error {
	_, _, err := askRepo[struct{}](ctx, c, selection{name: "Visible", fields: "id"}, nil)
	return err
}

// askPull reads fields of a pull request.
func askPull[T any](ctx context.Context, c *call, number int64, s selection, vars variables) (pull T, now time.Time, err error) {
	s.params, s.fields = ", $number: Int!"+s.params, "pullRequest(number: $number) { "+s.fields+" }"
	repo, now, err := askRepo[struct{ PullRequest *T }](ctx, c, s, vars.with(variables{"number": number}))
	switch {
	case err != nil:
		return pull, now, err
	case repo.PullRequest == nil:
		return pull, now, c.missing(number)
	}
	c.found(number)
	return *repo.PullRequest, now, nil
}

// mutate runs a mutation on the node with that id. It succeeds if the node no
// longer exists.
func (c *call) mutate(ctx context.Context, class writeClass, mutation, id string) error {
	return c.write(class, func() error {
		_, err := c.graphql(ctx, mutation, variables{"id": id}, &struct{}{})
		return err
	})
}

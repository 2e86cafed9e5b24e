package gitlab

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	sdk "gitlab.com/gitlab-org/api/client-go/v3"

	"github.com/atoll/atoll/internal/forge"
)

// editBatchSize keeps a query within GitLab's limit of 250 on complexity.
const editBatchSize = 40

// checkEdits finds out whether the comments marked MaybeEdited were edited.
// Only GraphQL shows that. If the query is refused or fails, the mark stays.
func (t task) checkEdits(comments []forge.Comment) error {
	var maybeEdited []*forge.Comment
	for i := range comments {
		if comments[i].MaybeEdited {
			maybeEdited = append(maybeEdited, &comments[i])
		}
	}
	for batch := range slices.Chunk(maybeEdited, editBatchSize) {
		editors, err := t.editors(batch)
		if forge.Is(err, forge.Refused) || forge.Is(err, forge.Broken) {
			return nil
		} else if err != nil {
			return err
		}
		for _, c := range batch {
			if n := editors[fmt.Sprintf("n%d", c.ID)]; n != nil {
				c.Edited, c.MaybeEdited = n.LastEditedBy != nil, false
			}
		}
	}
	return nil
}

type noteEditor struct {
	LastEditedBy *struct{} `json:"lastEditedBy"`
}

// editors returns the last editor of each comment. The key is "n" followed by
// the comment's id.
func (t task) editors(comments []*forge.Comment) (map[string]*noteEditor, error) {
	var fields strings.Builder
	for _, c := range comments {
		fmt.Fprintf(&fields, ` n%d: note(id: "gid://gitlab/Note/%[1]d") { lastEditedBy { id } }`, c.ID)
	}
	endpoint := *t.base
	endpoint.Path += "/api/graphql"
	query := sdk.GraphQLQuery{Query: "query {" + fields.String() + " }"}
	req, err := t.api.NewRequestToURL(http.MethodPost, &endpoint, query, []sdk.RequestOptionFunc{t.withContext})
	if err != nil {
		return nil, t.refused("%w", err)
	}
	var reply struct {
		Data   map[string]*noteEditor `json:"data"`
		Errors []struct{}             `json:"errors"`
	}
	if resp, err := t.api.Do(req, &reply); err != nil {
		return nil, t.failed(resp, err)
	}
	if len(reply.Errors) > 0 { // a field that failed is null, like that of a note without an editor
		return nil, t.broken("GraphQL reports an error")
	}
	return reply.Data, nil
}

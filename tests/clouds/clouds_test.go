// Package clouds checks a run's files and variables against the clouds' own Go
// SDKs. Every request of theirs goes to a stand-in on loopback.
package clouds

import (
	"context"
	"crypto/rand"
	"crypto/rsa"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azidentity"
	aws "github.com/aws/aws-sdk-go-v2/config"
	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/oauth2"
	"golang.org/x/oauth2/google"

	"github.com/atoll/atoll/fsm"
	"github.com/atoll/atoll/internal/config"
	"github.com/atoll/atoll/internal/identity"
)

const (
	issuer   = "https://atoll.test"
	provider = "projects/1/locations/global/workloadIdentityPools/atoll/providers/atoll"
	repos    = `
repos:
- id: /.*/
  identity:
    aws: {plan: "arn:aws:iam::1:role/plan", apply: "arn:aws:iam::1:role/apply"}
    gcp: {provider: ` + provider + `, plan: plan@p.test, apply: apply@p.test}
    azure: {tenant: acme, subject: repository, plan: plan-client, apply: apply-client}
`
)

// staticKeys are in the node's environment, and must lose to the roles.
var staticKeys = []string{
	"AWS_ACCESS_KEY_ID=static", "AWS_SECRET_ACCESS_KEY=static", "AWS_PROFILE=static", "AWS_ROLE_ARN=static",
	"GOOGLE_APPLICATION_CREDENTIALS=static", "GOOGLE_CREDENTIALS=static", "AZURE_CLIENT_SECRET=static", "ARM_CLIENT_SECRET=static",
}

// exchange stands in for the three token services. The credential that it gives is the role and the token's subject.
type exchange struct {
	t   *testing.T
	key *rsa.PublicKey
}

func (e exchange) subject(token, audience string) string {
	var claims jwt.RegisteredClaims
	_, err := jwt.ParseWithClaims(token, &claims, func(*jwt.Token) (any, error) { return e.key, nil },
		jwt.WithValidMethods([]string{"RS256"}), jwt.WithIssuer(issuer), jwt.WithAudience(audience), jwt.WithExpirationRequired(), jwt.WithIssuedAt())
	if err != nil {
		e.t.Errorf("the token for %s: %v", audience, err)
	}
	return claims.Subject
}

func (e exchange) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	const entra, accounts = "login.microsoftonline.com/acme", "iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/"
	expires := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	switch target := r.Host + r.URL.Path; {
	case r.FormValue("Action") == "AssumeRoleWithWebIdentity":
		fmt.Fprintf(w, `<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials><AccessKeyId>%s %s</AccessKeyId>
			<SecretAccessKey>s</SecretAccessKey><SessionToken>t</SessionToken><Expiration>%s</Expiration>
			</Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>`,
			r.FormValue("RoleArn"), e.subject(r.FormValue("WebIdentityToken"), "sts.amazonaws.com"), expires)
	case target == "sts.googleapis.com/v1/token" && r.FormValue("audience") == "//iam.googleapis.com/"+provider:
		fmt.Fprintf(w, `{"access_token": %q, "token_type": "Bearer", "expires_in": 3600}`, e.subject(r.FormValue("subject_token"), r.FormValue("audience")))
	case strings.HasPrefix(target, accounts):
		account := strings.TrimSuffix(strings.TrimPrefix(target, accounts), ":generateAccessToken")
		fmt.Fprintf(w, `{"accessToken": %q, "expireTime": %q}`, account+strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer"), expires)
	case target == entra+"/v2.0/.well-known/openid-configuration":
		fmt.Fprintf(w, `{"issuer": "https://%s/v2.0", "authorization_endpoint": "https://%[1]s/authorize", "token_endpoint": "https://%[1]s/token"}`, entra)
	case target == entra+"/token":
		fmt.Fprintf(w, `{"access_token": "%s %s", "expires_in": 3600}`, r.FormValue("client_id"), e.subject(r.FormValue("client_assertion"), "api://AzureADTokenExchange"))
	default:
		e.t.Errorf("an SDK asked for %s", target)
		w.WriteHeader(http.StatusBadRequest)
	}
}

// toStandIn sends every request to one server, whichever host it names.
type toStandIn struct{ *httptest.Server }

func (s toStandIn) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Host, r.URL.Scheme, r.URL.Host = r.URL.Host, "http", s.Listener.Addr().String()
	return s.Client().Transport.RoundTrip(r)
}

func must[V any](value V, err error) func(*testing.T) V {
	return func(t *testing.T) V {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// setEnv makes env the whole environment until the test ends.
func setEnv(t *testing.T, env []string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		t.Setenv(name, "")
		os.Unsetenv(name)
	}
	for _, entry := range env {
		name, value, _ := strings.Cut(entry, "=")
		t.Setenv(name, value)
	}
}

// Guarantee: Runs are contained.
func TestSDKsAssumeTheRoleOfTheStage(t *testing.T) {
	key := must(rsa.GenerateKey(rand.Reader, 2048))(t)
	pull := fsm.PullID{Repo: fsm.Repo{Host: "git.test", Name: "ops/infra"}, Number: 1}
	rules := must(config.ParseServer("repos.yaml", []byte(repos), config.Defaults{}))(t).For(pull.Repo, "")
	for stage, kind := range map[string]fsm.RunKind{"plan": fsm.RunPlan, "apply": fsm.RunApply} {
		t.Run(stage, func(t *testing.T) {
			server := httptest.NewServer(exchange{t, &key.PublicKey})
			defer server.Close()
			client := &http.Client{Transport: toStandIn{server}}
			grant := identity.Grant{Issuer: issuer, Identity: rules.Identity(), Dir: t.TempDir(), Run: identity.Run{
				ID: 1, Kind: kind, Pull: pull, Project: fsm.Project{Dir: "db", Workspace: "default"},
			}}
			if err := grant.Write("key", key, time.Now()); err != nil {
				t.Fatal(err)
			}
			setEnv(t, grant.Env(append([]string{
				"HOME=" + t.TempDir(), "AWS_REGION=eu-west-1", "AWS_EC2_METADATA_DISABLED=true", "GCE_METADATA_HOST=" + server.Listener.Addr().String(),
			}, staticKeys...)))
			expect := func(what, got, want string) {
				t.Helper()
				if got != want {
					t.Errorf("%s is %q, want %q", what, got, want)
				}
			}
			repo := " repo:git.test/ops/infra:stage:" + stage
			project := repo + ":project:db@default"

			amazon := must(aws.LoadDefaultConfig(t.Context(), aws.WithHTTPClient(client)))(t)
			expect("the AWS credential", must(amazon.Credentials.Retrieve(t.Context()))(t).AccessKeyID, "arn:aws:iam::1:role/"+stage+project)

			gcp := must(google.FindDefaultCredentials(context.WithValue(t.Context(), oauth2.HTTPClient, client), "https://www.googleapis.com/auth/cloud-platform"))(t)
			expect("the Google credential", must(gcp.TokenSource.Token())(t).AccessToken, stage+"@p.test"+project)

			azure := must(azidentity.NewWorkloadIdentityCredential(&azidentity.WorkloadIdentityCredentialOptions{
				ClientOptions: policy.ClientOptions{Transport: client}, DisableInstanceDiscovery: true,
			}))(t)
			scope := policy.TokenRequestOptions{Scopes: []string{"https://management.azure.com/.default"}}
			expect("the Azure credential", must(azure.GetToken(t.Context(), scope))(t).Token, stage+"-client"+repo)

			// Only Terraform's providers read these.
			for name, same := range map[string]string{"ARM_CLIENT_ID": "AZURE_CLIENT_ID", "ARM_TENANT_ID": "AZURE_TENANT_ID", "ARM_OIDC_TOKEN_FILE_PATH": "AZURE_FEDERATED_TOKEN_FILE"} {
				expect(name, os.Getenv(name), os.Getenv(same))
			}
			for _, entry := range os.Environ() {
				if strings.HasSuffix(entry, "=static") {
					t.Errorf("the run has %s", entry)
				}
			}
		})
	}
}

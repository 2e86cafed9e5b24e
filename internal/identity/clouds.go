package identity

import (
	"encoding/json"
	"fmt"
)

// Roles and tokens go through the environment, because a saved plan keeps its
// variables and backend settings, and the apply would get the plan's role.

func (g Grant) aws() setup {
	token := g.path("aws-token")
	return setup{
		tokenFile: token, subject: g.Run.subject(), audience: "sts.amazonaws.com",
		env: []string{
			"AWS_ROLE_ARN=" + g.role(g.Identity.AWS), "AWS_WEB_IDENTITY_TOKEN_FILE=" + token,
			fmt.Sprintf("AWS_ROLE_SESSION_NAME=atoll-run-%d", g.Run.ID),
		},
		rivals: []string{
			"AWS_ACCESS_KEY_ID", "AWS_ACCESS_KEY", "AWS_SECRET_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_SESSION_TOKEN", "AWS_SECURITY_TOKEN",
			"AWS_PROFILE", "AWS_DEFAULT_PROFILE",
		},
	}
}

func (g Grant) gcp() setup {
	token, account := g.path("gcp-token"), g.path("gcp-credentials.json")
	provider := "//iam.googleapis.com/" + g.Identity.GCP.Provider
	content, _ := json.Marshal(map[string]any{ // plain data
		"type": "external_account", "audience": provider, "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
		"token_url": "https://sts.googleapis.com/v1/token", "credential_source": map[string]string{"file": token},
		"service_account_impersonation_url": "https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/" + g.role(g.Identity.GCP.Roles) + ":generateAccessToken",
	})
	return setup{
		tokenFile: token, subject: g.Run.subject(), audience: provider, files: map[string][]byte{account: content},
		env: []string{"GOOGLE_APPLICATION_CREDENTIALS=" + account, "CLOUDSDK_AUTH_CREDENTIAL_FILE_OVERRIDE=" + account},
		rivals: []string{
			"GOOGLE_CREDENTIALS", "GOOGLE_BACKEND_CREDENTIALS", "GOOGLE_CLOUD_KEYFILE_JSON", "GCLOUD_KEYFILE_JSON", "GOOGLE_OAUTH_ACCESS_TOKEN",
			"CLOUDSDK_AUTH_ACCESS_TOKEN", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE",
		},
	}
}

// azure sets ARM_ variables for Terraform's providers and backend, and AZURE_ ones for Microsoft's libraries.
func (g Grant) azure() setup {
	azure, token := g.Identity.Azure, g.path("azure-token")
	s := setup{
		tokenFile: token, subject: g.Run.subject(), audience: "api://AzureADTokenExchange",
		env: []string{
			"ARM_USE_OIDC=true", "ARM_CLIENT_ID=" + g.role(azure.Roles), "ARM_TENANT_ID=" + azure.Tenant, "ARM_OIDC_TOKEN_FILE_PATH=" + token,
			"AZURE_CLIENT_ID=" + g.role(azure.Roles), "AZURE_TENANT_ID=" + azure.Tenant, "AZURE_FEDERATED_TOKEN_FILE=" + token,
		},
		rivals: []string{
			"ARM_CLIENT_ID_FILE_PATH", "ARM_CLIENT_SECRET", "ARM_CLIENT_SECRET_FILE_PATH",
			"ARM_CLIENT_CERTIFICATE", "ARM_CLIENT_CERTIFICATE_PATH", "ARM_CLIENT_CERTIFICATE_PASSWORD",
			"ARM_OIDC_TOKEN", "ARM_OIDC_REQUEST_TOKEN", "ARM_OIDC_REQUEST_URL", "ARM_USE_MSI", "ARM_USE_AKS_WORKLOAD_IDENTITY", "ARM_ACCESS_KEY", "ARM_SAS_TOKEN",
			"AZURE_CLIENT_SECRET", "AZURE_CLIENT_CERTIFICATE_PATH", "AZURE_CLIENT_CERTIFICATE_PASSWORD", "AZURE_USERNAME", "AZURE_PASSWORD",
		},
	}
	if azure.Subscription != "" {
		s.env = append(s.env, "ARM_SUBSCRIPTION_ID="+azure.Subscription, "AZURE_SUBSCRIPTION_ID="+azure.Subscription)
	}
	if azure.PerRepository {
		s.subject = g.Run.repoSubject()
	}
	return s
}

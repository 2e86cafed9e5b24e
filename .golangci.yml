version: "2"

run:
  relative-path-mode: gomod
  allow-parallel-runners: true

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofumpt

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocheckcompilerdirectives
    - gocritic
    - misspell
    - nilnesserr
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usetesting
    - wastedassign

  exclusions:
    presets:
      - std-error-handling

  settings:
    misspell:
      ignore-rules:
        - cancelled
        - noteable # GitLab's word

    nolintlint:
      require-explanation: true
      require-specific: true

    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB,T"}]
        - name: context-keys-type
        - name: error-naming
        - name: error-return
        - name: error-strings
        - name: exported
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: time-naming
        - name: unreachable-code
        - name: var-naming

    depguard:
      rules:
        # Imports point down this list, never up. Each rule names a package,
        # and denies it to all files but its own and those above it.
        cmd:
          files: ["!${base-path}/{tests,cmd}/**"]
          deny: [{pkg: github.com/atoll/atoll/cmd, desc: &up "imports point down the list in .golangci.yml, never up"}]
        cli:
          files: ["!${base-path}/{tests,cmd,internal/cli}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/cli, desc: *up}]
        server:
          files: ["!${base-path}/{tests,cmd,internal/{cli,server}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/server, desc: *up}]
        api:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server}}/**"]
          deny: [{pkg: github.com/atoll/atoll/api, desc: *up}]
        dispatch:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/dispatch, desc: *up}]
        report:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/report, desc: *up}]
        maintenance:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/maintenance, desc: *up}]
        runner:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/runner, desc: *up}]
        identity:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/identity, desc: *up}]
        workflow:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/workflow, desc: *up}]
        terraform:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/terraform, desc: *up}]
        providers:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/providers, desc: *up}]
        checkout:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/checkout, desc: *up}]
        config:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/config, desc: *up}]
        inputs:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config,inputs}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/inputs, desc: *up}]
        comment:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config,inputs,comment}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/comment, desc: *up}]
        forge:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config,inputs,comment,forge}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/forge, desc: *up}]
        proc:
          files: ["!${base-path}/{tests,cmd,api,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config,inputs,comment,forge,proc}}/**"]
          deny: [{pkg: github.com/atoll/atoll/internal/proc, desc: *up}]
        store:
          files: ["!${base-path}/{tests,cmd,api,store,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config,inputs,comment,forge,proc}}/**"]
          deny: [{pkg: github.com/atoll/atoll/store, desc: *up}]
        transport:
          files: ["!${base-path}/{tests,cmd,api,store,transport,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config,inputs,comment,forge,proc}}/**"]
          deny: [{pkg: github.com/atoll/atoll/transport, desc: *up}]
        fsm:
          files: ["!${base-path}/{tests,cmd,api,store,transport,fsm,internal/{cli,server,dispatch,report,maintenance,runner,identity,workflow,terraform,providers,checkout,config,inputs,comment,forge,proc,tfstate}}/**"]
          deny: [{pkg: github.com/atoll/atoll/fsm, desc: *up}]

        # Of tests/, the rest of Atoll sees only the harness, and only in tests.
        tests:
          files: ["!$test", "!${base-path}/tests/**"]
          deny: [{pkg: github.com/atoll/atoll/tests, desc: only tests may import tests/}]
        harness:
          list-mode: lax
          files: ["!${base-path}/tests/**"]
          allow: [&harness github.com/atoll/atoll/tests/harness]
          deny: [{pkg: github.com/atoll/atoll/tests, desc: only the harness is shared}]

        clouds:
          files: ["!${base-path}/tests/clouds/**"]
          deny:
            - {pkg: github.com/aws, desc: &sdk "the clouds' SDKs are only for tests/clouds"}
            - {pkg: github.com/Azure, desc: *sdk}
            - {pkg: golang.org/x/oauth2/google, desc: *sdk}

        # These stand alone. A package's own name is allowed for its tests.
        fsm-alone:
          list-mode: lax
          files: ["${base-path}/fsm/**"]
          allow: [*harness, github.com/atoll/atoll/fsm]
          deny:
            - &atoll {pkg: github.com/atoll/atoll/, desc: this package stands alone}
            - {pkg: net, desc: the state machine has no network}
            - {pkg: golang.org/x/net, desc: the state machine has no network}
        wire:
          list-mode: lax
          files: ["${base-path}/api/wire/**"]
          allow: [*harness, github.com/atoll/atoll/api/wire]
          deny: [*atoll]
        client:
          list-mode: lax
          files: ["${base-path}/api/client/**"]
          allow: [*harness, github.com/atoll/atoll/api/client, github.com/atoll/atoll/api/wire]
          deny: [*atoll]
        disk:
          list-mode: lax
          files: ["${base-path}/internal/disk/**"]
          allow: [*harness, github.com/atoll/atoll/internal/disk]
          deny: [*atoll]
        logs:
          list-mode: lax
          files: ["${base-path}/internal/logs/**"]
          allow: [*harness, github.com/atoll/atoll/internal/logs]
          deny: [*atoll]
        workqueue:
          list-mode: lax
          files: ["${base-path}/internal/workqueue/**"]
          allow: [*harness, github.com/atoll/atoll/internal/workqueue]
          deny: [*atoll]
        sandbox:
          list-mode: lax
          files: ["${base-path}/internal/sandbox/**"]
          allow: [*harness, github.com/atoll/atoll/internal/disk]
          deny: [*atoll]

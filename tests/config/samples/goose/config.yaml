GOOSE_MODEL: any
extensions:
  developer:
    type: builtin
    name: developer
    enabled: false
  todo:
    type: platform
    name: todo
    enabled: false
  notes:
    type: stdio
    name: Notes
    description: null
    enabled: true
    cmd: notes-server
    args:
    - --fast
    envs: {MODE: fast}
    env_keys: [TOKEN]
    timeout: 300
    bundled: null
    available_tools: []
  tracker:
    type: streamable_http
    name: Tracker
    enabled: true
    uri: https://tracker.example/${TEAM}/mcp
    envs: {TEAM: blue}
    env_keys: [TOKEN]
    headers:
      Authorization: Bearer $TOKEN
    available_tools: [search]

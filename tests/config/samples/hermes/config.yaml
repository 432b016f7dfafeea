model: any
patient: &patient
  timeout: 1200
  connect_timeout: 90
mcp_servers:
  notes:
    <<: *patient
    connect_timeout: 5  # wins over the merged value
    command: notes-server
    args: [--root, /srv/заметки 笔记, 1.10, 007, no]
    env:
      PORT: ${PORT}
    lifecycle:
      idle_timeout_seconds: 600
    supports_parallel_tool_calls: yes
    tools:
      include: search_*
      resources: false
  tracker:
    url: https://tracker.example/mcp
    auth: oauth
    enabled: no
    identity_header: {name: X-User, value_from: static, value: ada}

# INPUT_DIR=/path/to/data QUERIES=queries.jsonl docker compose -f docker/compose.yaml run --rm job
# docker compose -f docker/compose.yaml up service   (needs ARMOR_TOKEN in .env)
name: armor

x-armor: &armor
  build: { context: .., dockerfile: docker/Dockerfile }
  image: armor-async
  env_file:
    - { path: ../.env, required: false }
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

services:
  job:
    <<: *armor
    profiles: [job]
    command: [run, "/input/${QUERIES:-queries.jsonl}", --out, /data/run]
    # Compose cannot tell exit codes apart, and would repeat 2, 3 and 4 to no purpose.
    restart: "no"
    volumes:
      - runs:/data
      - ${INPUT_DIR:-../examples}:/input:ro

  service:
    <<: *armor
    command: [serve, --out, /data/service, --host, 0.0.0.0, --port, "8400"]
    restart: on-failure:3
    ports: ["127.0.0.1:8400:8400"]
    volumes:
      - runs:/data

volumes:
  runs:

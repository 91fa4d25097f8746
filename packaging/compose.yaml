# A broker, a learner and workers on one machine, for trying rollq. All can read every profile.
#
#   docker compose up --detach --scale worker=4
#   docker compose run --rm client rollq train /usr/share/doc/rollq/configs/cartpole-ppo.toml
x-rollq: &rollq
  build: { context: .., dockerfile: packaging/Dockerfile }
  image: rollq
  init: true
  volumes: ["fleet:/fleet:ro"]

x-member: &member
  <<: *rollq
  depends_on:
    broker: { condition: service_healthy }

services:
  broker:
    <<: *rollq
    command: rollq broker --dir /fleet --listen 0.0.0.0:4222 --advertise broker:4222
    volumes: ["fleet:/fleet"]
    healthcheck:
      test: rollq status --profile /fleet/admin.toml --wait-limit 2
      interval: 5s
  learner:
    <<: *member
    command: rollq-learner --profile /fleet/learner.toml
  worker:
    <<: *member
    command: rollq-worker --profile /fleet/worker.toml --cpus 1 --no-pin
  client:
    <<: *member
    profiles: [client]
    environment: { ROLLQ_PROFILE: /fleet/submitter.toml }

volumes:
  fleet:

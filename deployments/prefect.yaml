# Deployments for a team's own Prefect server. From the repository's root:
#
#   prefect worker start --pool fairpipe --type process     # creates the pool, and stays running
#   prefect --no-prompt deploy --all --prefect-file deployments/prefect.yaml
#
# The worker needs fairpipe installed and this folder at the same path. For a worker elsewhere, add
# a `pull` step that clones the repository.
name: fairpipe

definitions:
  work_pool: &work_pool
    name: fairpipe
    job_variables:
      env:
        DO_NOT_TRACK: "1"

deployments:
  - name: demo
    description: One audit, on a schedule.
    entrypoint: fairpipe.orchestration.flow.audit_flow
    work_pool: *work_pool
    parameters:
      config: configs/demo.yaml
    schedules:
      - cron: "0 1 * * *"
        timezone: UTC

  - name: nightly
    description: Every config in a folder, with one digest.
    entrypoint: flows/nightly.py:nightly
    work_pool: *work_pool
    parameters:
      folder: configs
    schedules:
      - cron: "0 2 * * *"
        timezone: UTC

  - name: retraining
    description: The gate. An event names a candidate's predictions; the name is the config's.
    entrypoint: fairpipe.orchestration.flow.gate_flow
    work_pool: *work_pool
    parameters:
      config: flows/gate.yaml
    triggers:
      - type: event
        expect: [model.trained]
        parameters:
          # Take nothing else from an event: a config can name code.
          source:
            __prefect_kind: jinja
            template: "{{ event.payload.source | default('') }}"
          tags:
            __prefect_kind: jinja
            template: "{{ event.payload.tags | default({}) | tojson }}"

  - name: after-retraining
    description: Trains a model, has it audited, and promotes or blocks it.
    entrypoint: flows/after_retraining.py:after_retraining
    work_pool: *work_pool

  - name: backfill
    description: Past days of one audit. Started by hand, with config, first and last.
    entrypoint: flows/backfill.py:backfill
    work_pool: *work_pool

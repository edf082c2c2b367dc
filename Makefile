VERSION := $(shell sed -n 's/^appVersion: "\(.*\)"/\1/p' charts/hpcq/Chart.yaml)
IMAGE ?= localhost/hpcq:$(VERSION)

.DEFAULT_GOAL := help
.NOTPARALLEL:
.PHONY: help demo up down test lint unit e2e generate image dist dist-check kubelets pinning emulated power9 upgrade large-array chaos endurance clients steps flood bench mpi containers tools

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  make %-11s %s\n", $$1, $$2}' Makefile

demo: up ## Start the local cluster, and show jobs queue, run and get charged
	@tools/demo/run

up: ## Start the local cluster with hpcq installed; if it is up, load a new build; PROFILE=release for that build
	@tools/cluster up

down: ## Remove the local cluster
	@tools/cluster down

test: ## Run lint, unit and e2e on a fresh cluster, which replaces this checkout's and is then removed
	@tools/check test

lint: ## Run rustfmt, shellcheck, ruff, mypy, helm lint, clippy and the check of layers
	@tools/check lint

unit: ## Run the tests that need no cluster
	@tools/check unit

e2e: ## Run the end-to-end tests on the cluster that is up; TEST=word picks some by name
	@tools/check e2e $${TEST:+"$$TEST"}

generate: ## Write the CRDs from the Rust types
	cargo run -p hpcq-api --example generate

image: ## Build the release image with docker, podman or buildah; IMAGE=name:tag names it
	@tools/build-image '$(IMAGE)' $(IMAGE_OPTIONS)

dist: ## Build the image for amd64 and ppc64le, the chart and the command, in target/dist
	@tools/dist

dist-check: ## Install what dist built, outside the checkout, and run a job
	@e2e/dist-check

kubelets: ## Compare plans with real kubelets on the cluster that is up; SEED=n picks other requests
	@e2e/kubelet-check $${SEED:-1}

pinning: ## Check real pinning, on a machine with two NUMA nodes and SMT
	@e2e/pinning-check

emulated: ## Run the checks that need cgroup v2 or NUMA in an emulated machine; CHECK=name picks one
	@e2e/emulated-checks $${CHECK:+"$$CHECK"}

power9: ## Run the ppc64le build on an emulated Power9
	@e2e/power9

upgrade: ## Upgrade the release to this checkout while jobs run, on a fresh cluster, and recount them
	@e2e/upgrade/run

large-array: ## Run 2,000 tasks of a 1 MB script on one node, on the cluster that is up; TASKS=n changes that
	@tools/check e2e a_node_runs_a_large_array --ignored --nocapture

chaos: ## Run 2,000 jobs among faults and recount them; JOBS=n changes that
	@e2e/chaos

endurance: ## Put 250,000 jobs through the controller's model, then restart it
	@e2e/chaos endurance

mpi: ## Run MPICH 4 and 5 and Open MPI 4 and 5 over two pods of the cluster that is up
	@e2e/mpi

containers: ## Run Apptainer, and steps in other images, in jobs of the cluster that is up
	@e2e/containers

tools: ## Run workflow tools, such as Snakemake, Dask and Parsl, on the cluster that is up; TOOL=name picks one
	@e2e/workflows/run $${TOOL:+"$$TOOL"}

clients: ## Lose the clients of interactive jobs, on the cluster that is up
	@tools/check e2e a_lost_client --ignored

steps: ## Time a script with 1,000 steps waiting, and one with 10,000
	cargo test --release -p hpcq-launcher --test launcher ten_times -- --ignored --nocapture

flood: ## Time jobs' reports beside another job's flood of reports or output, on the cluster that is up
	@tools/check e2e history::flood --ignored --nocapture

bench: ## Measure speed and waits beside their baselines; PART=name picks some
	@tools/bench/run $${PART:+"$$PART"}

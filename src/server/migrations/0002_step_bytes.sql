-- What the pod's rows in `steps` take, as far as they came from its launcher.
ALTER TABLE pods ADD COLUMN step_bytes BIGINT NOT NULL DEFAULT 0;

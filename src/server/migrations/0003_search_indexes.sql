-- A user's entries are spread over the whole table. With these columns they are found and sorted without reading it.
DROP INDEX entries_by_association;
CREATE INDEX entries_by_association ON entries (association, span, ended, job_id, submitted, task_index, attempt, number);

-- Few pods have GPUs, so a search for the use of those need not read the others.
CREATE INDEX pods_with_gpus ON pods (job, task_index, attempt) WHERE LENGTH(gpus) > 0;

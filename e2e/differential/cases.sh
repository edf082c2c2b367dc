# shellcheck shell=bash disable=SC2034,SC2016
# The cases that `run` submits. Each is a function, which runs in a fresh login shell and a directory of its own.
# A probe's name begins with its case's and a hyphen.

CASES=(batch private unchosen nodes whole filled steps array gpus gpus_per_task gpus_typed parts
  export_none export_some export_more export_file directory codes signals warning requeue srun srun_files salloc)
ONE=(--mem=128 --nodelist=node-2)
TWO=(--mem=128 --nodes=2)

batch() { try exit sbatch "${SITE[@]}" --wait "$@"; }

# The text of files, on one line.
text() { cat "$@" | LC_ALL=C sort | paste -sd ';'; }

case_batch() {
  script <<'END'
$probe batch-script "$@"
srun $probe batch-step "$@"
uname >uname
END
  # A job takes neither of these from its submitter.
  trap '' HUP USR2
  batch "${ONE[@]}" job.sh 'a b' '' $'\xe9'
  note output-mode "$(stat -c %a slurm-*.out)"
  note output "$(text slurm-*.out)"
  note uname "$(text uname)"
}

case_private() {
  umask 077
  limit s unlimited
  export LD_PRELOAD=$MODULES_ROOT/tool/lib/libpreloaded.so TMPDIR=$HOME/private/made
  script <<'END'
$probe private-script
grep -q libpreloaded /proc/self/maps && echo preloaded >&2
echo "priority $SLURM_PRIO_PROCESS" >&2
umask 002; ulimit -Sn 555
srun -o step.out $probe private-step
srun -o 'task-%t.out' --propagate=STACK,CORE $probe private-chosen
SLURM_UMASK=0037 srun $probe private-umask
END
  limit n 555 && limit n 777
  # The priority is that of whoever runs the test, so it is set outright.
  renice --priority 19 "$BASHPID" >/dev/null
  batch "${ONE[@]}" -o out -e err job.sh
  note modes "$(stat -c %a out err step.out task-0.out | xargs)"
  note errors "$(text err)"
}

case_unchosen() {
  script <<<'$probe unchosen-$1'
  batch "${ONE[@]}" --propagate=NONE job.sh none
  SLURM_UMASK=0007 try exit-some sbatch "${SITE[@]}" --wait "${ONE[@]}" --propagate=NOFILE,STACK -o out job.sh some
  note output-mode "$(stat -c %a out)"
}

case_nodes() {
  script <<'END'
$probe nodes-script
srun $probe nodes-step
srun -J named -N1 -n1 -c1 -w node-3 $probe nodes-small
END
  batch "${TWO[@]}" --ntasks-per-node=2 -c2 -J 'two nodes' --open-mode=append -m cyclic job.sh
}

case_whole() {
  script <<'END'
$probe whole-script
srun $probe whole-step
END
  batch "${TWO[@]}" --exclusive job.sh
}

case_filled() {
  script <<'END'
$probe filled-script
srun hostname >all
srun -N1 -w node-3 -c4 hostname >own
END
  batch "${TWO[@]}" --exclusive -c3 job.sh
  note all "$(text all)"
  note own "$(text own)"
}

case_steps() {
  script <<'END'
export OWN=own
say() { env "$1" srun /usr/bin/bash -c 'echo $SLURMD_NODENAME:$OWN:$SLURM_OWN_SETTING' >"said-$1" 2>&1; }
for setting in PLAIN=1 SLURM_NTASKS=2 SLURM_LABELIO=yes SLURM_LABELIO= SLURM_LABELIO=no SLURM_EXPORT_ENV=NONE \
  SRUN_EXPORT_ENV=OWN=given SRUN_OUTPUT=elsewhere; do say $setting; done
SLURM_NTASKS=1 SLURM_JOB_NUM_NODES=1 srun -w node-3 hostname >one
SLURM_REMOTE_CWD=/usr srun -N1 -n1 pwd >cwd
srun -N1 -n1 --export=ALL,OWN=given,NEW=new printenv OWN NEW >kept
SLURM_EXIT_ERROR=9 srun -n99 true 2>/dev/null; echo $? >refused
srun -N1 -n1 -w node-2 --export=NONE $probe steps-none
END
  batch "${TWO[@]}" --ntasks=4 --ntasks-per-node=2 -m plane=2 job.sh
  for file in said-* elsewhere one cwd kept refused; do note "${file//=/:}" "$(text "$file")"; done
}

case_array() {
  script <<<'$probe array-$SLURM_ARRAY_TASK_ID; exit $SLURM_ARRAY_TASK_ID'
  batch "${ONE[@]}" --array=2-8:6 -o 'out-%a-%3a-%x' job.sh
  note files "$(echo out-*)"
}

case_gpus() {
  script <<'END'
$probe gpus-$1
srun $probe gpus-$1-step
END
  batch "${TWO[@]}" --gpus-per-node=2 job.sh each
  try exit-gres sbatch "${SITE[@]}" --wait "${ONE[@]}" --gres=gpu:2 job.sh gres
}

case_gpus_per_task() {
  script <<'END'
$probe gpus_per_task-script
srun $probe gpus_per_task-step
END
  batch "${ONE[@]}" -n2 --tres-per-task=cpu=2,gres/gpu=1 job.sh
}

case_gpus_typed() {
  script <<<'$probe gpus_typed-$1'
  batch -w node-2 --gpus=standin:2 --cpus-per-gpu=2 --mem-per-gpu=64 job.sh cpus
  try exit-tasks sbatch "${SITE[@]}" --wait -w node-2 --mem-per-cpu=32 --gpus=2 --ntasks-per-gpu=2 job.sh tasks
}

case_parts() {
  script <<<'$probe parts-script'
  batch "${ONE[@]}" -n1 : --partition=wide --mem=64 -n2 -c2 job.sh
}

case_export_none() {
  script <<'END'
$probe export_none-script
export OWN=own
srun $probe export_none-step
END
  batch "${ONE[@]}" --export=NONE job.sh
}

case_export_some() {
  script <<'END'
$probe export_some-script
export PLAIN=changed GIVEN=changed
srun $probe export_some-step
END
  batch "${ONE[@]}" --export=PLAIN,GIVEN=given job.sh
}

case_export_more() {
  script <<'END'
$probe export_more-script
export PLAIN=changed
srun printenv PLAIN GIVEN >step
END
  batch "${ONE[@]}" --export=ALL,PLAIN=given,GIVEN='a b' job.sh
  note step "$(text step)"
}

case_export_file() {
  printf 'FILED=one\ntwo\0LATIN=\xe9\0' >file
  script <<<'printf "%q %q %s" "$FILED" "$LATIN" "$PLAIN" >seen'
  batch "${ONE[@]}" --export=PLAIN --export-file=file job.sh
  note seen "$(text seen)"
}

case_directory() {
  mkdir real other && ln -s real link && cd link || return
  script <<'END'
$probe directory-$1
srun -D /usr $probe directory-$1-step
END
  batch "${ONE[@]}" job.sh link
  first=$(sbatch "${SITE[@]}" --parsable "${ONE[@]}" --wrap=true)
  try exit-other sbatch "${SITE[@]}" --wait "${ONE[@]}" -D "$HOME/directory/other" -d "afterok:$first" -o out job.sh other
  note output "$(ls ../other)"
}

case_codes() {
  script <<'END'
srun -n2 /usr/bin/bash -c 'exit $((SLURM_PROCID + 3))'; echo $? >highest
srun -n1 /usr/bin/bash -c 'kill -TERM $$'; echo $? >killed
srun -n1 /absent; echo $? >absent
exit 7
END
  batch "${ONE[@]}" -n2 job.sh
  for file in highest killed absent; do note "$file" "$(text $file)"; done
  try exit-killed sbatch "${SITE[@]}" --wait "${ONE[@]}" --wrap='kill -KILL $$'
  SLURM_EXIT_ERROR=9 try exit-refused sbatch --partition=absent --wrap=true
  SLURM_EXIT_ERROR=9 try exit-misspelt sbatch --absent
  SLURM_EXIT_ERROR=9 try exit-srun srun --partition=absent true
}

case_signals() {
  cat >listen <<'END'
for signal in USR1 USR2 URG; do trap "echo $signal >>$1" $signal; done
# A task may get a second TERM, which its srun passes on.
trap "trap : TERM; echo TERM >>$1; exit" TERM
touch "$1"
# It waits with no child, which a signal could end.
mkfifo "$1.idle"
while :; do read -rt 0.1 <>"$1.idle"; done
END
  script <<<'srun bash listen task & . ./listen script'
  id=$(sbatch "${SITE[@]}" --parsable "${ONE[@]}" -o out job.sh)
  await test -e task -a -e script
  scancel -s USR1 "$id" && await grep -q USR1 task
  scancel -b -s USR2 "$id" && await grep -q USR2 script
  scancel -f -s URG "$id" && await grep -q URG script
  # Once this has come, so has the last, if it ever will.
  scancel -s USR2 "$id" && await grep -q USR2 task
  scancel "$id" && await grep -q TERM script && await grep -q TERM task
  note script "$(text script)"
  note task "$(text task)"
}

case_warning() {
  script <<<'trap "echo warned >got; exit 4" USR1; while :; do sleep 0.1; done'
  batch "${ONE[@]}" --time=2 --signal=B:USR1@112 job.sh
  note got "$(text got)"
}

is_running() { [[ $(squeue -h -j "$1" -o %T) == RUNNING ]]; }

case_requeue() {
  script <<<'[[ -z $SLURM_RESTART_COUNT ]] || exec $probe requeue-again; touch first; sleep 600'
  id=$(sbatch "${SITE[@]}" --parsable "${ONE[@]}" --requeue --open-mode=append -o out job.sh)
  await test -e first
  await is_running "$id"
  scontrol requeue "$id"
  await grep -qs ^arguments "$HOME/../seen/requeue-again"
  note cause "$(grep -o 'DUE TO [A-Z ]*[A-Z]' out)"
}

case_srun() {
  try exit srun "${SITE[@]}" "${TWO[@]}" "$HOME/probe" srun-all 'a b' $'\xe9'
  try exit-some srun "${SITE[@]}" "${ONE[@]}" --export=PLAIN,GIVEN=given --propagate=NOFILE "$HOME/probe" srun-some
  note whole "$(srun "${SITE[@]}" "${TWO[@]}" --exclusive hostname | text)"
  try exit-code srun "${SITE[@]}" "${ONE[@]}" /usr/bin/bash -c 'exit 5'
}

case_srun_files() {
  # The nodes lack this directory.
  mkdir "$HOME/../login" && cd "$HOME/../login" || return
  echo typed >in
  try exit srun "${SITE[@]}" "${ONE[@]}" -J files -i in -o '%x.out' -e err /usr/bin/bash -c 'cat; echo aside >&2'
  note files "$(stat -c '%n %a' ./* | xargs)"
  note output "$(text files.out)"
  note errors "$(grep -v lack err)"
}

case_salloc() {
  script <<'END'
$probe salloc-shell
umask 077; ulimit -Sn 555
srun $probe salloc-step
SLURM_NTASKS=2 SLURM_LABELIO=1 srun hostname >fewer
exit 6
END
  limit n 555 && limit n 777
  try exit salloc "${SITE[@]}" "${TWO[@]}" --ntasks=4 --ntasks-per-node=2 --gpus-per-node=2 /usr/bin/bash job.sh
  note fewer "$(text fewer)"
}

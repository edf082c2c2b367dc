# shellcheck shell=bash disable=SC2016  # the jobs' own shells expand their variables
# The day's jobs: the same mix on every run. `as USER COMMAND...` runs a command in the cluster.

RANDOM=5
associations=(alice:physics alice:chem alice:physics bob:life_sciences carol:chem)
for number in $(seq 120); do
  IFS=: read -r user account <<<"${associations[RANDOM % 5]}"
  seconds=$((1 + RANDOM % 4 * (RANDOM % 6))) cpus=$((1 << RANDOM % 4))
  script="sleep $seconds" options=(-c "$cpus")
  case $((number % 12)) in
    0) options+=(-J array -a 1-4%2) script+='; exit $((SLURM_ARRAY_TASK_ID == 3))' ;;
    1) options+=(-J steps -N2 -n2) script="srun $script; srun -N1 -n1 -J second $script" ;;
    2) options+=(-J gpus -p gpu --gres "gpu:$((1 + RANDOM % 2))") ;;
    3) options+=(-J fails --mem 3G) script+='; exit 7' ;;
    4) options+=(-J cancelled) script+='; scancel $SLURM_JOB_ID; sleep 60' ;;
    5) options=(-J preemptible -p spare -w s1 -c2) ;;
    6) options+=(-J after -d "afterany:$last") ;;
    7) options+=(-J requeued) script+='; [ -n "$SLURM_RESTART_COUNT" ] || { scontrol requeue $SLURM_JOB_ID; sleep 60; }' ;;
    8) options=(-J urgent -p urgent -c2) script='sleep 2' ;;
    9) options+=(-J signalled) script+='; kill -SEGV $$' ;;
    *) options+=(-J plain) ;;
  esac
  ((number % 50 != 10)) || options=(-J timeout -t 1) script='srun sleep 300'
  [[ $user != alice ]] || ((RANDOM % 3)) || options+=(-q long)
  last=$(as "$user" sbatch --parsable -D /tmp -o /dev/null -A "$account" "${options[@]}" --wrap "$script")
  sleep 1
done

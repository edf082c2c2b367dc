# shellcheck shell=bash disable=SC2016  # the jobs' own shells expand their variables
# The jobs whose accounting is recorded. `as USER COMMAND...` runs a command in the cluster.

submit() { as "$1" sbatch --parsable -D /tmp -o /dev/null "${@:2}"; }
is() { [[ $(as root squeue -h -t all -j "$1" -o %T | sort -u) == "$2" ]]; }
is_idle() { [[ -z $(as root squeue -h) ]]; }

hog='python3 -c "import os, time; kept = bytearray(b\"x\") * (40 + 20 * int(os.environ[\"SLURM_PROCID\"])) * 2**20; sum(range(2 * 10**7)); time.sleep(3)"'

submit alice -J timeout -t 1 --wrap 'srun sleep 300'
submit alice -J plain --comment 'first try' --wrap 'sleep 2'
submit alice -J steps -N2 -n4 -c2 --mem 3G -t 1-02:00:00 -A chem -q long -C intel \
  --wrap "srun $hog; srun -N1 -n1 -J second -t 5 sh -c 'exit 3'; srun -n2 true"
submit bob -J fails --mem-per-cpu 1536M --wrap 'exit 7'
submit bob -J signalled --wrap 'kill -SEGV $$'
array=$(submit bob -J array -H -a 1-4%2 --wrap 'sleep 2; exit $((SLURM_ARRAY_TASK_ID == 3))')
submit carol -J 'gpu job|a long name' -p gpu --gres gpu:2 -c4 -t 10 -o 'out-%x-%j.txt' -e 'err-%u.txt' --wrap $'sleep 1\nsleep 1'
held=$(submit carol -J held -H --wrap true)
group=$(submit carol -J group -a 3-9%2 -p spare -w s2 -c2 --begin now+1hour --wrap true)
cancelled=$(submit alice -J cancelled --wrap 'srun sleep 300')
by_root=$(submit bob -J by-root --wrap 'sleep 300')
requeued=$(submit alice -J requeued --wrap '[ -n "$SLURM_RESTART_COUNT" ] || sleep 300')
preempted=$(submit bob -J preempted -p spare -w s1 -c2 --wrap '[ -n "$SLURM_RESTART_COUNT" ] || sleep 300')
lost=$(submit carol -J node-fails -p spare -w s2 -c2 --wrap '[ -n "$SLURM_RESTART_COUNT" ] || sleep 300')
waits=$(submit carol -J waits -p spare -w s2 -c2 --wrap true)
submit alice -J after -d "afterany:$cancelled" --wrap 'sleep 1'
submit alice -J parts -n1 : -n2 --wrap 'sleep 1'
as bob srun -D /tmp -J direct -n2 sleep 1
# Tasks get their ids as they start, and the questions need the same ids every time.
as bob scontrol release "$array"
wait_until is "$array" $'COMPLETED\nFAILED'
for job in "$cancelled" "$by_root" "$requeued" "$preempted" "$lost"; do wait_until is "$job" RUNNING; done

# The jobs above are to have run for a while, and those below to start later than this.
sleep 10
# shellcheck disable=SC2034  # record reads it
MIDDLE=$(date +%FT%T)
sleep 3
as carol scancel "$held" "$group" "$waits"
as alice scancel "$cancelled"
as root scancel "$by_root"
as alice scontrol requeue "$requeued"
submit alice -J urgent -p urgent -c2 --wrap 'sleep 2'
as root scontrol update nodename=s2 state=down reason=test
as root scontrol update nodename=s2 state=resume
wait_until is_idle

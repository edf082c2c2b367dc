use hpcq_slurm::options::commands::SBATCH;
use hpcq_slurm::options::{Argument, Effect};
use serde_json::json;

use crate::{run, typed};

#[test]
fn options_become_fields() {
    for (options, spec) in [
        ("-HN2 -n 4", json!({"hold": true, "nodes": 2, "tasks": 4})),
        ("--part a,b --time-m=90:01 -t2-0", json!({"partition": "a,b", "timeMin": "01:31:00", "time": "2-00:00:00"})),
        ("-L matlab=2;ansys,matlab,", json!({"licenses": "ansys:1,matlab:3"})),
        ("--nodes=1k --nice", json!({"nodes": 1024, "nice": 100})),
        ("--mem=16GB", json!({"memory": "16Gi"})),
        ("--mem-per-cpu=0", json!({"memory": 0})),
        ("--requeue --no-requeue --open-mode=a", json!({"requeue": false, "openMode": "append"})),
        ("-d afterok:1 --dependency= --account= --mail-type=NONE", json!({})),
        ("-B 2:*:1-4 --sockets-per-node=1", json!({"socketsPerNode": 1, "threadsPerCore": 1})),
        (
            "-D ./run/ -F ./hosts -x c[03-04],c05",
            json!({"workingDir": "/home/user-a/run", "nodeList": "c[01-02]", "excludeNodes": "c[03-05]"}),
        ),
        ("--container-image=docker://nvcr.io#nvidia/cuda:12", json!({"image": "nvcr.io/nvidia/cuda:12"})),
        ("--container=example.org/md:1", json!({"image": "example.org/md:1"})),
        (
            "-n2 --tres-per-task=cpu=4,gres/gpu:v100=1 --tres-bind=gres/gpu:closest",
            json!({"tasks": 2, "cpusPerTask": 4, "gpus": {"perTask": 1, "type": "v100"}, "gpuBind": "closest"}),
        ),
        ("--mincpus=8 --ntasks-per-node=2", json!({"tasksPerNode": 2, "minCpus": 8})),
        ("-N 1-15:4 --use-min-nodes", json!({"nodes": "1-13", "nodeCounts": "1-13:4", "useMinNodes": true})),
        (
            "-O --tmp=2G -S2 --exclusive=user",
            json!({"overcommit": true, "tmp": "2Gi", "coreSpec": 2, "exclusiveUser": true}),
        ),
        ("-C [a|b] --batch=a --prefer=c*2", json!({"constraint": "[a|b]", "batchConstraint": "a", "prefer": "c*2"})),
        ("--switches=2@5", json!({"locality": {"network": "Preferred", "domains": 2, "wait": "300s"}})),
        (
            "-N2 --ntasks-per-node=3 --tres-per-task=license/a=2,gres/mps=10 --resources=b",
            json!({"nodes": 2, "tasksPerNode": 3, "licenses": "a:12,b:1", "gres": "mps:30"}),
        ),
        (
            "--switches=1 --gres-flags=enforce-binding",
            json!({"locality": {"node": "Required", "network": "Preferred", "domains": 1}}),
        ),
    ] {
        let outcome = typed(options);
        assert_eq!((outcome.asked(), outcome.warnings), (spec, vec![]), "{options}");
    }
}

#[test]
fn several_counts_of_gpus_become_one() {
    for (options, spec) in [
        ("--gres=gpu:2,mic,bandwidth:lustre:4G", json!({"gpus": {"perNode": 2}, "gres": "mic,bandwidth:lustre:4G"})),
        ("--gres=gpu:1g.5gb:1", json!({"gpus": {"perNode": 1, "type": "1g.5gb"}})),
        ("--gres=gpu:0 --gpus=0", json!({})),
        ("-Gv100:8 --gpus-per-node=v100:4", json!({"gpus": {"perNode": 4, "type": "v100"}, "nodes": 2})),
        ("-G8 --gpus-per-task=2", json!({"gpus": {"perTask": 2}, "tasks": 4})),
        ("-n6 --ntasks-per-gpu=2", json!({"gpus": {"total": 3}, "tasks": 6, "tasksPerGpu": 2, "gpuBind": "single:2"})),
        ("--gres=gpu:v100:1,gpu:k20:2", json!({"gpus": {"perNode": 3}, "gpuTypes": "v100:1,k20:2"})),
        (
            "--gres=gpu:4 --ntasks-per-node=2 --cpus-per-gpu=8",
            json!({"gpus": {"perNode": 4}, "tasksPerNode": 2, "cpusPerTask": 16}),
        ),
        ("-n4 --gpus-per-task=2 --cpus-per-gpu=3", json!({"gpus": {"perTask": 2}, "tasks": 4, "cpusPerTask": 6})),
    ] {
        assert_eq!(typed(options).asked(), spec, "{options}");
    }
}

#[test]
fn options_are_repeated_in_variables_as_they_were_typed() {
    for (options, variables) in [
        ("--gres=gpu:2", json!(null)),
        (
            "--gpus-per-node=v100:2 --cpus-per-gpu=4",
            json!({"SLURM_GPUS_PER_NODE": "v100:2", "SLURM_CPUS_PER_GPU": "4"}),
        ),
        (
            "--export=NONE -n1 : -G2",
            json!({"SLURM_EXPORT_ENV": "NONE", "SLURM_GET_USER_ENV": "1", "SLURM_GPUS_HET_GROUP_1": "2"}),
        ),
        ("--export=ALL,KEY=private", json!({"SLURM_GET_USER_ENV": "1"})),
        ("--export=NIL --network=no_vni", json!({"SLURM_EXPORT_ENV": "NIL", "SLURM_NETWORK": "no_vni"})),
    ] {
        assert_eq!(typed(options).spec.unwrap()["env"], variables, "{options}");
    }
}

#[test]
fn a_begin_time_is_read_in_the_submitters_zone() {
    for (text, begin) in [
        ("now+90", "now+90s"),
        ("NOW+2hours", "now+2h"),
        ("now+1week", "now+7d"),
        ("16:00", "2027-03-02T15:00:00Z"),
        ("9:15am", "2027-03-03T08:15:00Z"),
        ("12:00AM", "2027-03-02T23:00:00Z"),
        ("teatime", "2027-03-02T15:00:00Z"),
        ("tomorrow", "2027-03-02T23:00:00Z"),
        ("2027-04-01T12:34:56", "2027-04-01T11:34:56Z"),
        ("04/01/27-08:00", "2027-04-01T07:00:00Z"),
        ("tomorrow18:00", "2027-03-03T17:00:00Z"),
        ("noontomorrow", "2027-03-03T11:00:00Z"),
        ("uts1806000000", "2027-03-25T18:40:00Z"),
        ("0102", "2028-01-01T23:00:00Z"),
    ] {
        assert_eq!(typed(&format!("--begin={text}")).asked(), json!({"begin": begin}), "{text}");
    }
}

#[test]
fn a_mistake_gets_a_suggestion() {
    for (options, advice) in [
        ("--partiton=gpu", "did you mean --partition?"),
        ("--cpus_per_task=2", "did you mean --cpus-per-task?"),
        ("--walltime=10", "did you mean --time?"),
        ("-nodes=2", "write --nodes=2"),
        ("--time=2h", "write 02:00:00"),
        ("--mail-type=BEGUN", "did you mean BEGIN?"),
        ("--hold=yes", "write --hold alone"),
        ("--begin=2027-02-30", "write now+2hours"),
        ("--gres=gpu:v100:1,gpu:1", "name the type in every count"),
        ("-G3 --gpus-per-node=2", "keep one count"),
        ("-L matlab|ansys", "name the one to use"),
        ("-L matlab*2", "such as matlab:2,ansys"),
        ("-L matlab:1000000000,matlab", "at most 1000000000"),
        ("--mem-per-gpu=1G", "needs GPUs"),
        ("--container=/images/md.sif", "from a registry"),
        ("--wrap=true", "in quotes"),
        ("--propagate=STACKS", "one of AS, CORE"),
        ("--tres-per-task=mem=1", "such as cpu=4"),
    ] {
        let error = typed(options).error();
        assert!(error.contains(advice), "{options}: {error}");
    }
}

#[test]
fn no_option_that_hpcq_lacks_passes_in_silence() {
    for option in SBATCH.options() {
        let value = match option.argument {
            Argument::Required("MARGIN@DELAY") => "=1@1",
            Argument::Required(_) => "=1",
            _ => "",
        };
        let outcome = typed(&format!("--{}{value}", option.long));
        match option.effect {
            Effect::Ignored => assert_eq!(outcome.warnings, [format!("--{} is ignored: {}", option.long, option.help)]),
            Effect::Refused => assert!(outcome.error().contains(option.help), "{}", option.long),
            Effect::Field | Effect::Indirect => {}
        }
    }
}

#[test]
fn what_an_older_slurm_took_gives_the_same_job_as_todays_spelling_with_a_warning() {
    for (older, present) in [
        ("--workdir run", "--chdir=run"),
        ("--work=run", "--chdir=run"),
        ("--share", "--oversubscribe"),
        ("--cpu_bind=cores", "--cpu-bind=cores"),
        ("--mem_bind=local", "--mem-bind=local"),
        ("--mincores=2", "--cores-per-socket=2"),
        ("--cpus=2", "--cpus-per-task=2"),
        ("--mem-per=1G", "--mem-per-cpu=1G"),
        ("--res=course", "--reservation=course"),
        ("--de=afterok:1", "--dependency=afterok:1"),
        ("--checkpoint=10 -n2", "-n2"),
    ] {
        assert_eq!(
            (typed(older).spec.unwrap(), typed(older).warnings.len()),
            (typed(present).spec.unwrap(), 1),
            "{older}"
        );
    }
    assert!(typed("--gpu=1").error().contains("is ambiguous"));
}

#[test]
fn a_value_that_is_honoured_only_in_part_draws_a_warning() {
    for (options, spec, warnings) in [
        ("--mail-type=END,ABORT", json!({"mailType": "END"}), 1),
        ("--nice=10x", json!({"nice": 10}), 1),
        ("--qos=a,b", json!({"qos": "a"}), 1),
        ("--profile=energy --acctg-freq=network=10 --cluster-constraint=fast", json!({}), 3),
        ("--profile=task --acctg-freq=task=10 --cluster-constraint=!fast --signal=RB:10", json!({"signal": "B:10"}), 0),
    ] {
        assert_eq!((typed(options).asked(), typed(options).warnings.len()), (spec, warnings), "{options}");
    }
}

#[test]
fn the_command_line_beats_variables_and_they_beat_directives() {
    let script = "#!/bin/sh\n#SBATCH -t 1 -p one -q one --container-image=one\n";
    let variables = [("SBATCH_TIMELIMIT", "2"), ("SBATCH_PARTITION", "two"), ("SBATCH_QOS", ""), ("HPCQ_IMAGE", "two")];
    assert_eq!(
        run(&["-t3", "job.sh", "-t4"], &variables, script).asked(),
        json!({"time": "00:03:00", "partition": "two", "qos": "one", "image": "one", "arguments": ["-t4"]})
    );
    assert_eq!(run(&["job.sh"], &variables[3..], "#!/bin/sh\n").asked(), json!({"image": "two"}));
    let hinted = [("SLURM_HINT", "nomultithread"), ("SLURM_JOB_ID", "7")];
    assert_eq!(run(&["job.sh"], &hinted[..1], "#!/bin/sh\n").asked(), json!({"hint": "nomultithread"}));
    assert_eq!(run(&["job.sh"], &hinted, "#!/bin/sh\n").asked(), json!({}));
    assert!(run(&["job.sh"], &[("SBATCH_TIMELIMIT", "soon")], script).error().contains("SBATCH_TIMELIMIT: \"soon\""));
}

#[test]
fn export_chooses_the_variables() {
    let exported = |option: &str, variables: &[(&str, &str)]| {
        run(&[option, "job.sh"], variables, "#!/bin/sh\n").spec.unwrap()["variables"].take()
    };
    let variables = [("A", "1"), ("SLURM_CPU_BIND", "cores"), ("NVIDIA_VISIBLE_DEVICES", "all")];
    assert_eq!(exported("-H", &variables), json!([{"A": "1", "SLURM_CPU_BIND": "cores"}, {}]));
    assert_eq!(exported("--export=NONE", &variables), json!([{"SLURM_CPU_BIND": "cores"}, {}]));
    assert_eq!(
        exported("--export=A,B='x,y',C", &variables[..1]),
        json!([{"A": "1"}, {"B": "x,y", "SLURM_EXPORT_ENV": "A,B='x,y',C"}])
    );
    assert_eq!(exported("--export-file=variables", &variables[..1]), json!([{}, {"A": "1", "B": "two\nlines"}]));
    assert_eq!(
        exported("-H", &[("A", "1"), ("SLURM_JOB_ID", "7"), ("SLURM_HINT", "multithread")]),
        json!([{"A": "1"}, {}])
    );
}

#[test]
fn variables_that_a_job_cannot_have_are_refused_without_their_values() {
    let (value, names) = ("hunter2".repeat(15_000), ["A", "B", "C", "D", "E", "F", "G", "H", "I", "LARGEST"]);
    let variables = names.map(|name| (name, value.as_str()));
    assert!(run(&["job.sh"], &variables[1..], "#!/bin/sh\n").spec.is_ok());
    for (option, variables, advice) in [
        ("-H", &variables[..], "in 1 MiB; unset the largest (LARGEST, "),
        ("--export-file=large", &[], "LARGE takes 131079 bytes"),
        ("--export-file=stray", &[], "entry 2 is not NAME=VALUE"),
        ("--export-file=lines", &[], "NUL separates its entries"),
        ("--export=ALL,=hunter2", &[], "a value has no name"),
        ("--export=NVIDIA_VISIBLE_DEVICES=hunter2", &[], "ask for GPUs"),
    ] {
        let error = run(&[option, "job.sh"], variables, "#!/bin/sh\n").error();
        assert!(error.contains(advice) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn components_have_their_own_shapes_and_share_the_rest() {
    let script = "#!/bin/sh\n#SBATCH -p a -t 5 -n 8\n#SBATCH hetjob\n#SBATCH -p a -t 5 -G 1 --mem=16G -A chem\n";
    assert_eq!(
        run(&["-t9", ":", "-c2", "job.sh"], &[], script).asked(),
        json!({"partition": "a", "time": "00:09:00", "tasks": 8, "account": "chem",
               "components": [{"gpus": {"total": 1}, "memory": "16Gi", "cpusPerTask": 2}]})
    );
    assert!(typed("-n1 : --exclusive").error().contains("all components share it"));
    assert!(typed(&["-n1"; 17].join(" : ")).error().contains("16 components"));
}

#[test]
fn a_heterogeneous_job_holds_the_licences_of_all_its_components() {
    assert_eq!(typed("-L matlab : -N2 : -L matlab").asked()["licenses"], "matlab:1,matlab:1");
}

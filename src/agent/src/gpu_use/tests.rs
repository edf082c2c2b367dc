use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;

use super::*;
use crate::kubelet::Holding;
use crate::testing::{Machine, devices, with_nvml};

fn pod(name: &str) -> PodName {
    ("user-a".into(), name.into())
}

fn holding(pods: &[(&str, &[u32])]) -> Holders {
    let addresses = |gpus: &[u32]| gpus.iter().map(|gpu| format!("000{}:04:00.0", gpu + 1)).collect();
    pods.iter().map(|(name, gpus)| (pod(name), addresses(gpus))).collect()
}

#[test]
fn only_a_job_that_has_a_gpu_to_itself_is_measured() {
    let survey = with_nvml(&[]).survey();
    let measured = |pods: &[(&str, &str, &str)]| {
        let held = |(name, resource, ids): &(&str, &str, &str)| {
            (pod(name), Holding { devices: devices(&[(resource, ids)]), ..Holding::default() })
        };
        let resources = Resources { pods: pods.iter().map(held).collect(), ..Resources::default() };
        holders(&survey, &resources, &[pod("a"), pod("b")].into())
    };

    let whole = [("a", "nvidia.com/gpu", "GPU-a GPU-b"), ("b", "hpcq.io/gpu-2", "0003:04:00.0")];
    assert_eq!(measured(&whole), holding(&[("a", &[0, 1]), ("b", &[2])]));
    for others in [
        &[("not-a-job", "nvidia.com/gpu", "GPU-a")][..],
        &[("a", "nvidia.com/gpu", "GPU-a::1"), ("b", "nvidia.com/mig-1g.5gb", "MIG-a")],
        &[("a", "hpcq.io/gpu-0", "0001:04:00.0"), ("b", "hpcq.io/gpu-0-share", "0001:04:00.0::3")],
    ] {
        assert_eq!(measured(others), Holders::new());
    }
}

#[test]
fn a_report_has_the_mean_over_gpus_and_time_and_the_highest_peak() {
    let machine = with_nvml(&[]);
    let (mut sampler, start) = (Sampler::new(machine.host()), Instant::now());
    let mut sample = |second, holders: &Holders| {
        let reports = sampler.sample(holders, start + Duration::from_secs(second));
        let figures =
            reports.into_iter().map(|it| (it.pod, it.gpu_use.busy_percent, it.gpu_use.peak_bytes, it.seconds));
        (Vec::from_iter(figures), sampler.nvml.is_some())
    };
    let holders = holding(&[("a", &[0, 1]), ("on-a-lost-gpu", &[2])]);

    assert_eq!(sample(0, &Holders::new()), (vec![], false));
    assert_eq!([sample(2, &holders), sample(4, &holders)], [(vec![], true), (vec![], true)]);
    assert_eq!(sample(16, &holders), (vec![("a".into(), 30, 9 << 30, 14)], true));
    assert_eq!(sample(18, &Holders::new()), (vec![("a".into(), 5, 9 << 30, 2)], false));
}

#[test]
fn reports_wait_for_a_server_that_is_away_but_not_for_one_that_refuses_them() {
    let (machine, listener) = (Machine::empty(), TcpListener::bind("127.0.0.1:0").unwrap());
    let mut poster = Poster::new(&listener.local_addr().unwrap().to_string(), machine.path("token"));
    let server = thread::spawn(move || {
        [503, 429, 200, 403, 200].map(|status| {
            let mut stream = BufReader::new(listener.accept().unwrap().0);
            let head = Vec::from_iter(stream.by_ref().lines().map(Result::unwrap).take_while(|line| !line.is_empty()));
            let header = |name| head.iter().find_map(|line| line.strip_prefix(name)).unwrap().to_owned();
            assert_eq!(head[0], "POST /v1/gpus HTTP/1.1");
            let body = stream.by_ref().take(header("content-length: ").parse().unwrap());
            let reports: Vec<GpuReport> = serde_json::from_reader(body).unwrap();
            write!(stream.get_mut(), "HTTP/1.1 {status} -\r\nConnection: close\r\nContent-Length: 0\r\n\r\n").unwrap();
            format!("{} {}", header("x-hpcq-token: "), reports.iter().map(|report| &report.pod).join(""))
        })
    });

    for (token, name) in ["a", "b", "c", "d", "e"].into_iter().enumerate() {
        machine.write("token", format!("{token}\n"));
        poster.post(Vec::new());
        poster.post(vec![GpuReport { pod: name.into(), ..GpuReport::default() }]);
    }

    assert_eq!(server.join().unwrap(), ["0 a", "1 ab", "2 abc", "3 d", "4 e"]);
}

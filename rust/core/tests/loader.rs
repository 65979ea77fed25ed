//! The loader's stages together, over random configurations of sources in memory.

use std::sync::Arc;

use shardline_core::error::{DataError, Place};
use shardline_core::field::{self, Extras};
use shardline_core::loader::{
    Column, Config, Consumer, Fallback, Loader, LoaderOptions, MaxErrors, Next, OnError, Output,
    Outputs, Ranks, Shuffling,
};
use shardline_core::sampler::Last;
use shardline_core::source::{
    Data, Fetched, Indexed, Loose, Names, Sample, SampleStream, ShardStreams, Storage,
    StreamOptions, Streamed, Value,
};
use shardline_core::{Error, Interrupt, Result};

const CASES: u64 = 150;
/// Each source's numbers begin at a multiple of this.
const SPACING: u64 = 1000;

/// Numbered samples. Those whose number is a multiple of `bad_every` cannot be decoded or read.
#[derive(Clone, Copy)]
struct Numbers {
    first: u64,
    count: u64,
    shards: u64,
    bad_every: u64,
    /// `None` if it is streamed.
    storage: Option<Storage>,
}

impl Numbers {
    fn random(rng: &mut fastrand::Rng, source: u64) -> Numbers {
        let kinds = [None, Some(Storage::Cached), Some(Storage::Remote { reach: rng.u64(0..4) })];
        Numbers {
            first: SPACING * source + 1,
            count: rng.u64(20..90),
            shards: rng.u64(1..20),
            bad_every: if rng.bool() { rng.u64(5..12) } else { u64::MAX },
            storage: kinds[rng.usize(..3)],
        }
    }

    fn sample(&self, id: u64) -> Result<Box<dyn Sample>, Box<DataError>> {
        let number = self.first + id;
        let place = Place { key: Some(number.to_string().into()), ..Place::default() };
        let text = match number.is_multiple_of(self.bad_every) {
            true if number.is_multiple_of(2) => return Err(Box::new(place.blame("it is corrupt"))),
            true => "?".to_owned(),
            false => number.to_string(),
        };
        let values = vec![Some(Value::Bytes(text.as_bytes()).into())];
        Ok(Box::new(Loose { place, values, names: Vec::new() }))
    }

    fn good(&self) -> Vec<u64> {
        let all = self.first..self.first + self.count;
        all.filter(|number| !number.is_multiple_of(self.bad_every)).collect()
    }

    fn data(self) -> Data {
        match self.storage {
            Some(_) => Data::Indexed(Arc::new(self)),
            None => Data::Streamed(Arc::new(self)),
        }
    }
}

impl Indexed for Numbers {
    fn count(&self) -> u64 {
        self.count
    }

    fn sample_bytes(&self) -> u64 {
        4
    }

    fn fingerprint(&self) -> u64 {
        self.first
    }

    fn storage(&self) -> Storage {
        self.storage.expect("it is indexed")
    }

    fn fetch(&self, ids: &[u64], _: &Names, _: &Interrupt) -> Result<Vec<Fetched>> {
        Ok(ids.iter().map(|&id| self.sample(id)).collect())
    }
}

impl Streamed for Numbers {
    fn shards(&self) -> usize {
        self.shards as usize
    }

    fn fingerprint(&self) -> u64 {
        self.first
    }

    fn open(&self, shards: &[usize], _: &StreamOptions) -> ShardStreams {
        let (this, shards) = (*self, shards.to_vec());
        Box::new(shards.into_iter().map(move |shard| {
            let ids = (shard as u64..this.count).step_by(this.shards as usize);
            Ok(Box::new(ids.map(move |id| this.sample(id).map_err(Error::Data))) as SampleStream)
        }))
    }
}

#[derive(Clone)]
struct Job {
    sources: Vec<(Numbers, f64)>,
    options: LoaderOptions,
    world_size: u64,
}

impl Job {
    fn random(rng: &mut fastrand::Rng, sources: u64) -> Job {
        let options = LoaderOptions {
            batch_size: rng.usize(2..9),
            shuffle: if rng.bool() { Shuffling::Window } else { Shuffling::None },
            shuffle_window: Some(rng.u64(1..3000)),
            seed: rng.u64(..),
            on_error: OnError::Skip,
            max_errors: Some(MaxErrors::Fraction(1.0)),
            ..LoaderOptions::default()
        };
        let source = |n| (Numbers::random(rng, n), f64::from(rng.u8(1..5)));
        let sources = (0..sources).map(source).collect();
        Job { sources, options, world_size: rng.u64(1..5) }
    }

    /// Threads and budgets are drawn anew for each loader, since they must not change a batch.
    fn loader(&self, rank: u64, rng: &mut fastrand::Rng) -> Loader {
        let output = Output {
            name: "n".into(),
            sources: vec![b"n".into()],
            field: field::build(
                "Int",
                r#"{"shape": [], "dtype": "uint64", "ragged": false}"#,
                Extras::default(),
            )
            .unwrap(),
            fallback: Fallback::None,
            joining: None,
            leader: None,
            apply: None,
            parts: None,
        };
        let options = LoaderOptions {
            threads: Some(rng.usize(1..5)),
            prefetch: rng.usize(1..4),
            read_ahead: rng.bool().then(|| rng.u64(1..20_000)),
            ..self.options.clone()
        };
        let sources = self.sources.iter().map(|&(source, weight)| (source.data(), weight));
        let outputs = Outputs::new(vec![output], Vec::new()).unwrap();
        let ranks = Ranks { rank, world_size: self.world_size };
        Loader::new(
            Config::new(sources.collect(), outputs, options, ranks, None, None, None).unwrap(),
        )
    }

    /// Each rank's batches in one loop.
    fn run(&self, rng: &mut fastrand::Rng) -> Vec<Vec<Vec<u64>>> {
        (0..self.world_size).map(|rank| take(&mut self.loader(rank, rng), usize::MAX)).collect()
    }
}

/// Up to so many batches of a new loop, without their repeats and replacements.
fn take(loader: &mut Loader, steps: usize) -> Vec<Vec<u64>> {
    let id = loader.begin(Consumer { worker: 0, workers: 1, confirms: false }).unwrap();
    let mut batches = Vec::new();
    while batches.len() < steps {
        match loader.next(id).unwrap() {
            Next::Batch(mut batch) => {
                let Column::Array { buffer, .. } = &mut batch.columns[0] else { unreachable!() };
                let numbers = buffer.bytes_mut().as_chunks().0.iter().zip(&batch.mask);
                let real = numbers.filter(|(_, is_real)| **is_real);
                batches.push(real.map(|(&bytes, _)| u64::from_le_bytes(bytes)).collect());
            }
            Next::Pending => {}
            Next::End => break,
        }
    }
    loader.abandon(id);
    batches
}

fn sorted(ranks: Vec<Vec<Vec<u64>>>) -> Vec<u64> {
    let mut all = ranks.concat().concat();
    all.sort_unstable();
    all
}

fn each_case(check: impl Fn(&mut fastrand::Rng)) {
    for seed in 0..CASES {
        println!("seed {seed}");
        check(&mut fastrand::Rng::with_seed(seed));
    }
}

#[test]
fn a_pass_gives_each_good_sample_once_and_indexed_ranks_have_equal_steps() {
    each_case(|rng| {
        let mut job = Job::random(rng, 1);
        let source = job.sources[0].0;
        job.options.last = if source.storage.is_some() { Last::Pad } else { Last::Uneven };
        let ranks = job.run(rng);
        assert!(source.storage.is_none() || ranks.iter().all(|own| own.len() == ranks[0].len()));
        assert_eq!(sorted(ranks), source.good());
    });
}

#[test]
fn a_mix_has_equal_steps_and_gives_no_sample_again_before_all_others_of_its_source() {
    each_case(|rng| {
        let sources = rng.u64(2..5);
        let mut job = Job::random(rng, sources);
        job.options.steps_per_epoch = Some(rng.u64(1..30));
        let ranks = job.run(rng);
        assert!(ranks.iter().all(|own| Some(own.len() as u64) == job.options.steps_per_epoch));
        let all = sorted(ranks);
        // Streamed ranks go through their passes at different speeds.
        let in_step =
            job.sources.iter().filter(|(own, _)| own.storage.is_some() || job.world_size == 1);
        for (source, _) in in_step {
            let times = |number: u64| all.iter().filter(|&&other| other == number).count();
            let times: Vec<_> = source.good().into_iter().map(times).collect();
            assert!(times.iter().max().unwrap() - times.iter().min().unwrap() <= 1);
        }
    });
}

#[test]
fn a_saved_state_resumes_with_the_same_batches() {
    each_case(|rng| {
        let sources = rng.u64(1..4);
        let mut job = Job::random(rng, sources);
        job.options.epochs = Some(2);
        if sources > 1 || rng.bool() {
            job.options.steps_per_epoch = Some(rng.u64(2..20));
            job.options.on_error = if rng.bool() { OnError::Skip } else { OnError::Replace };
        } else {
            job.options.last = Last::Uneven;
        }
        let rank = rng.u64(..job.world_size);
        let whole = take(&mut job.loader(rank, rng), usize::MAX);
        let (mut first, mut second) = (job.loader(rank, rng), job.loader(rank, rng));
        let head = take(&mut first, rng.usize(..whole.len().max(1)));
        let state = first.save_state(false, &Interrupt::never()).unwrap();
        second.load_state(&state, &Interrupt::never()).unwrap();
        assert_eq!([head, take(&mut second, usize::MAX)].concat(), whole);
    });
}

#[test]
fn a_state_of_indexed_data_resumes_on_another_world_size_with_each_sample_once() {
    each_case(|rng| {
        let mut job = Job::random(rng, 1);
        job.sources[0].0.storage.get_or_insert(Storage::Cached);
        job.options.last = Last::Pad;
        let mut loaders: Vec<_> = (0..job.world_size).map(|rank| job.loader(rank, rng)).collect();
        let steps = rng.usize(..loaders[0].steps(&Interrupt::never()).unwrap() as usize);
        let mut seen: Vec<_> = loaders.iter_mut().map(|loader| take(loader, steps)).collect();
        let state = loaders[0].save_state(false, &Interrupt::never()).unwrap();
        (job.world_size, job.options.batch_size) = (rng.u64(1..6), rng.usize(1..9));
        for rank in 0..job.world_size {
            let mut loader = job.loader(rank, rng);
            loader.load_state(&state, &Interrupt::never()).unwrap();
            seen.push(take(&mut loader, usize::MAX));
        }
        assert_eq!(sorted(seen), job.sources[0].0.good());
    });
}

#[test]
fn loops_in_turn_give_the_epochs_of_one_long_loop() {
    each_case(|rng| {
        let sources = rng.u64(1..3);
        let mut job = Job { world_size: 1, ..Job::random(rng, sources) };
        job.options.steps_per_epoch = (sources > 1).then(|| rng.u64(1..9));
        let mut loader = job.loader(0, rng);
        let loops: Vec<_> = (0..3).flat_map(|_| take(&mut loader, usize::MAX)).collect();
        job.options.epochs = Some(3);
        assert_eq!(loops, job.run(rng)[0]);
    });
}

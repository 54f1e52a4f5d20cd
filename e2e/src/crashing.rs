//! A controller that is killed after each of its writes.

use std::process::Child;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use parking_lot::Mutex;

use crate::{Fault, Launch, Log, Proxy};

/// A controller that gets SIGKILL once a write has taken effect, before it hears so, and is then started again.
pub struct Crashing {
    is_over: Arc<AtomicBool>,
    keeper: Option<JoinHandle<usize>>,
    log: Log,
}

impl Launch {
    /// Starts it behind `proxy`, which must be its alone.
    pub fn crashing(self, proxy: Proxy) -> Crashing {
        let (launch, child) = (self.through(&proxy).granted(), Arc::new(Mutex::new(None::<Child>)));
        let victim = child.clone();
        proxy.rule(move |call| {
            let victim = victim.clone();
            let kill = move || _ = victim.lock().as_mut().map(Child::kill);
            if call.is_write() { Fault::Then(Box::new(kill)) } else { Fault::None }
        });
        let (is_over, log) = (Arc::new(AtomicBool::new(false)), Log::default());
        let (ends, lines) = (is_over.clone(), log.clone());
        let keeper = thread::spawn(move || {
            let (_proxy, mut deaths) = (proxy, 0);
            while !ends.load(Ordering::Relaxed) {
                let mut next = launch.spawn();
                lines.capture(next.stdout.take().unwrap());
                lines.capture(next.stderr.take().unwrap());
                *child.lock() = Some(next);
                while child.lock().as_mut().unwrap().try_wait().unwrap().is_none() {
                    if ends.load(Ordering::Relaxed) {
                        child.lock().as_mut().unwrap().kill().unwrap();
                    }
                    thread::sleep(Duration::from_millis(5));
                }
                deaths += 1;
            }
            deaths - 1
        });
        Crashing { is_over, keeper: Some(keeper), log }
    }
}

impl Crashing {
    /// Stops it for good. Gives how often it was killed before.
    pub fn stop(mut self) -> usize {
        self.is_over.store(true, Ordering::Relaxed);
        let deaths = self.keeper.take().unwrap().join().unwrap();
        assert_eq!(self.log.complaints(), [""; 0]);
        deaths
    }
}

impl Drop for Crashing {
    fn drop(&mut self) {
        self.is_over.store(true, Ordering::Relaxed);
    }
}

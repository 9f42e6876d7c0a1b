//! Users' Python code, as the pipeline calls it. `ettflow.shaping.hooks` has the other side.

use std::{cell::RefCell, sync::Arc};

use ettflow_pipeline::{
    Result,
    hook::{Hook, Hooks, Role},
    live::{Guard, Host, Verdict},
    table::Streams,
};
use pyo3::{PyTraverseError, PyVisit, prelude::*, types::PyBytes};

use crate::{
    errors::{for_spec, in_python},
    tables::{Given, streams},
};

struct PyHook {
    object: Py<PyAny>,
    has_state: bool,
}

impl Hook for PyHook {
    fn call(&self, role: Role, given: Streams) -> Result<Streams> {
        let method = match role {
            Role::Join => "join",
            Role::Step => "transform",
            Role::Classifier => "classify",
            Role::Condition => "test",
        };
        let given: Vec<_> = given.into_iter().map(|(name, table)| (name, Given(table))).collect();
        in_python(|py| Ok(streams(self.object.bind(py).call_method1(method, (given,))?.extract()?)))
    }

    fn has_state(&self) -> bool {
        self.has_state
    }

    fn snapshot(&self) -> Result<Vec<u8>> {
        in_python(|py| Ok(self.object.bind(py).call_method0("snapshot")?.extract()?))
    }

    fn restore(&self, state: &[u8]) -> Result<()> {
        in_python(|py| Ok(self.object.call_method1(py, "restore", (PyBytes::new(py, state),)).map(drop)?))
    }
}

/// An object with `hook(name)` and, for the daemon, `read(file)` and `admit(digests)`.
pub struct Loader<'a> {
    host: &'a Py<PyAny>,
    loaded: RefCell<Vec<Arc<PyHook>>>,
}

/// The hooks that an object holds. Python's collector must see them, as a hook often refers back to its holder.
#[derive(Default)]
pub struct Loaded(Vec<Arc<PyHook>>);

impl Loaded {
    /// Builds something with the hooks that `host` finds for it.
    pub fn with<T>(host: &Py<PyAny>, build: impl FnOnce(&Loader) -> Result<T>) -> Result<(T, Self)> {
        let loader = Loader { host, loaded: RefCell::default() };
        Ok((build(&loader)?, Self(loader.loaded.into_inner())))
    }

    pub fn traverse(&self, visit: &PyVisit) -> Result<(), PyTraverseError> {
        self.0.iter().try_for_each(|hook| visit.call(&hook.object))
    }
}

impl Hooks for Loader<'_> {
    fn load(&self, name: &str) -> Result<Arc<dyn Hook>> {
        let hook = Arc::new(for_spec(|py| {
            let object = self.host.bind(py).call_method1("hook", (name,))?;
            Ok(PyHook { has_state: object.getattr("has_state")?.extract()?, object: object.unbind() })
        })?);
        self.loaded.borrow_mut().push(hook.clone());
        Ok(hook)
    }
}

impl Host for Loader<'_> {
    fn read(&self, file: &str) -> Result<Vec<u8>> {
        for_spec(|py| Ok(self.host.bind(py).call_method1("read", (file,))?.extract()?))
    }

    fn guard(&self) -> Arc<dyn Guard> {
        Arc::new(PyGuard(Python::attach(|py| self.host.clone_ref(py))))
    }
}

struct PyGuard(Py<PyAny>);

#[derive(FromPyObject)]
enum Objection {
    Refuse(String),
    Apart(Vec<u32>),
}

impl Guard for PyGuard {
    fn admit(&self, digests: &[u64]) -> Result<Verdict> {
        let digests: Vec<u8> = digests.iter().flat_map(|digest| digest.to_ne_bytes()).collect();
        Ok(match in_python(|py| Ok(self.0.bind(py).call_method1("admit", (digests,))?.extract()?))? {
            None => Verdict::Go,
            Some(Objection::Refuse(detail)) => Verdict::Refuse(detail),
            Some(Objection::Apart(places)) => Verdict::Apart(places),
        })
    }
}

//! The extension module `ettflow._core`: PyO3 and Arrow around the core crates, and nothing else.

mod edge;
mod errors;
mod ett;
mod rules;
mod store;

use pyo3::prelude::*;

type Register = fn(&Bound<'_, PyModule>) -> PyResult<()>;

#[pymodule]
fn _core(module: &Bound<'_, PyModule>) -> PyResult<()> {
    let py = module.py();
    let parts: [(&str, Register); _] = [
        ("edge", edge::register),
        ("ett", ett::register),
        ("rules", rules::register),
        ("store", store::register),
    ];
    for (name, register) in parts {
        let path = format!("ettflow._core.{name}");
        let part = PyModule::new(py, &path)?;
        register(&part)?;
        module.add(name, &part)?;
        // Without this, `from ettflow._core.ett import ...` would look for a file.
        py.import("sys")?.getattr("modules")?.set_item(path, part)?;
    }
    Ok(())
}

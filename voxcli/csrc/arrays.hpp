// NumPy arrays for the most frequent calls: inputs are read in place, and results are made in recycled memory.
#pragma once

#include <nanobind/nanobind.h>

// The bindings are compiled as one file (see CMakeLists.txt), and so share one import of NumPy's functions.
#define NPY_NO_DEPRECATED_API NPY_1_23_API_VERSION
#define NPY_TARGET_VERSION NPY_1_23_API_VERSION
#include <numpy/arrayobject.h>

#include "recycler.hpp"

namespace voxcli {

namespace nb = nanobind;

inline nb::object checked(PyObject* made) {
  if (!made) throw nb::python_error();
  return nb::steal(made);
}

inline PyArrayObject* as_array(nb::handle array) { return reinterpret_cast<PyArrayObject*>(array.ptr()); }

// Keeps a 2-D array of floats alive while the kernels read it. They need each row's values side by side and the rows
// in ascending order, with any gap between them. An array of another layout is copied.
class HeldTable {
 public:
  HeldTable() = default;
  explicit HeldTable(nb::handle given) : array_(nb::borrow(given)) {
    PyArrayObject* array = as_array(given);
    if (!PyArray_Check(given.ptr()) || PyArray_NDIM(array) != 2 || !PyArray_ISNOTSWAPPED(array) ||
        (PyArray_TYPE(array) != NPY_FLOAT && PyArray_TYPE(array) != NPY_DOUBLE))
      throw nb::type_error("expected a 2-D array of float32 or float64");
    const bool single = PyArray_TYPE(array) == NPY_FLOAT;
    const npy_intp size = single ? 4 : 8, columns = PyArray_DIM(array, 1);
    npy_intp between_rows = PyArray_STRIDE(array, 0);
    if (PyArray_STRIDE(array, 1) != size || between_rows < size * columns || between_rows % size || !PyArray_ISALIGNED(array)) {
      array = as_array(array_ = checked(PyArray_NewCopy(array, NPY_CORDER)));
      between_rows = size * columns;
    }
    table = {PyArray_DATA(array), single ? Type::f32 : Type::f64, size_t(PyArray_DIM(array, 0)), size_t(columns),
             size_t(between_rows / size)};
  }

  Table table{};

 private:
  nb::object array_;
};

// Makes arrays that own their memory like any other, but give it back to the recycler. NumPy's own allocator
// stays in place for every other array.
class ArrayMaker {
 public:
  nb::object make(int type, std::initializer_list<size_t> lengths) const {
    npy_intp shape[3];
    std::copy(lengths.begin(), lengths.end(), shape);
    double bytes = type == NPY_DOUBLE ? 8 : 4;
    for (const size_t length : lengths) bytes *= double(length);
    const auto allocate = [&] { return checked(PyArray_SimpleNew(int(lengths.size()), shape, type)); };
    if (!Recycler::keeps(bytes)) return allocate();
    struct Restore {
      ~Restore() {
        const nb::error_scope pending;
        Py_XDECREF(PyDataMem_SetHandler(before.ptr()));
      }
      nb::object before;
    } const restore{checked(PyDataMem_SetHandler(capsule_.ptr()))};
    return allocate();
  }

 private:
  static Recycler& of(void* context) { return *static_cast<Recycler*>(context); }

  Recycler recycler_;
  PyDataMem_Handler handler_{
      "voxcli",
      1,
      {&recycler_, [](void* self, size_t bytes) { return of(self).take(bytes); },
       [](void* self, size_t count, size_t size) {
         void* const memory = of(self).take(count * size);
         return memory ? std::memset(memory, 0, count * size) : nullptr;
       },
       [](void* self, void* memory, size_t bytes) { return of(self).resize(memory, bytes); },
       [](void* self, void* memory, size_t) { of(self).give_back(memory); }}};
  nb::object capsule_ = checked(PyCapsule_New(&handler_, "mem_handler", nullptr));
};

inline const ArrayMaker* arrays;  // never destroyed, because a result may outlive the module

}  // namespace voxcli

// salicon._call: hands one call's tensors to a library. _call.pyi documents it.
//
// It reads and makes dense NumPy arrays itself. What any other value means, and every complaint
// about one, is up to the signature's adapter, in Python.
#include <Python.h>
#include <stdbool.h>
#include <string.h>

#include "runtime/salicon.h"

/// What an array's `__array_struct__` points to. Python's stable ABI has no buffers before 3.11,
/// and they could not describe the types of ml_dtypes.
typedef struct {
  int two;
  int rank;
  char kind;
  int itemBytes;
  int flags;
  const Py_intptr_t* shape;
  const Py_intptr_t* strides;
  void* data;
} ArrayInterface;

enum { kDense = 0x1, kAligned = 0x100, kWritable = 0x400 };

/// The fields of a `Port`.
enum { kPortInfo, kPortDType, kPortTypeCode };

typedef struct {
  PyObject base;
  /// It holds the next three.
  PyObject* signature;
  PyObject* inputPorts;
  PyObject* outputPorts;
  PyObject* adapter;
  const salicon_interface* library;
  salicon_context* context;
  Py_ssize_t entry;
  PyObject* stream;
  Py_ssize_t inputCount;
  Py_ssize_t outputCount;
  /// The inputs' and then the outputs', as are `owners`, which keep their memory alive.
  salicon_tensor* tensors;
  PyObject** owners;
} Call;

static PyObject* arrayType;
static PyObject* emptyArray;
static PyObject* failureType;
static PyObject* dtypeName;
static PyObject* interfaceName;

static salicon_tensor* outputsOf(const Call* call) { return call->tensors + call->inputCount; }

static PyObject* fieldOf(const Call* call, Py_ssize_t port, int field) {
  return PyTuple_GetItem(port < call->inputCount
                             ? PyTuple_GetItem(call->inputPorts, port)
                             : PyTuple_GetItem(call->outputPorts, port - call->inputCount),
                         field);
}

// A function that returns false or null has raised an exception.

static bool succeeded(const Call* call, salicon_status status) {
  if (status == SALICON_OK) return true;
  PyObject* details = Py_BuildValue("(iy)", status, call->library->last_error(call->context));
  if (details) PyErr_SetObject(failureType, details);
  Py_XDECREF(details);
  return false;
}

static bool hasLength(PyObject* list, Py_ssize_t length) {
  if (PyList_Check(list) && PyList_Size(list) == length) return true;
  PyErr_Format(PyExc_TypeError, "a list of %zd values is needed", length);
  return false;
}

/// The library refuses a rank that is too high before it reads any extent.
static Py_ssize_t storedRank(const salicon_tensor* tensor) {
  return tensor->rank < SALICON_MAX_RANK ? tensor->rank : SALICON_MAX_RANK;
}

static bool haveOneShape(const salicon_tensor* lhs, const salicon_tensor* rhs) {
  return lhs->rank == rhs->rank &&
         memcmp(lhs->shape, rhs->shape, storedRank(lhs) * sizeof *lhs->shape) == 0;
}

static PyObject* shapeOf(const salicon_tensor* tensor) {
  PyObject* shape = PyTuple_New(storedRank(tensor));
  for (Py_ssize_t axis = 0; shape && axis < storedRank(tensor); ++axis) {
    PyObject* extent = PyLong_FromLongLong(tensor->shape[axis]);
    if (!extent || PyTuple_SetItem(shape, axis, extent) < 0) Py_CLEAR(shape);
  }
  return shape;
}

static void hold(Call* call, Py_ssize_t port, PyObject* owner) {
  PyObject* earlier = call->owners[port];
  call->owners[port] = Py_NewRef(owner);
  Py_XDECREF(earlier);
}

/// 1 if the value is an array that the library can use where it is, 0 if not, and -1 on an error.
static int bindArray(Call* call, Py_ssize_t port, PyObject* value) {
  PyObject* wanted = fieldOf(call, port, kPortDType);
  if ((PyObject*)Py_TYPE(value) != arrayType || wanted == Py_None) return 0;
  PyObject* dtype = PyObject_GetAttr(value, dtypeName);
  const int hasType = dtype ? PyObject_RichCompareBool(dtype, wanted, Py_EQ) : -1;
  Py_XDECREF(dtype);
  if (hasType != 1) return hasType;

  PyObject* capsule = PyObject_GetAttr(value, interfaceName);
  const ArrayInterface* array = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
  const int needed = kDense | kAligned | (port < call->inputCount ? 0 : kWritable);
  const int fits = array ? (array->flags & needed) == needed : -1;
  if (fits == 1) {
    salicon_tensor* tensor = &call->tensors[port];
    tensor->data = array->data;
    tensor->location = SALICON_HOST;
    tensor->rank = array->rank;
    tensor->capacity = array->itemBytes;
    for (int axis = 0; axis < array->rank; ++axis) {
      if (axis < SALICON_MAX_RANK) tensor->shape[axis] = array->shape[axis];
      tensor->capacity *= array->shape[axis];
    }
    hold(call, port, value);
  }
  Py_XDECREF(capsule);
  return fits;
}

/// Takes over a reference to a `Memory`, which may be null.
static bool bindMemory(Call* call, Py_ssize_t port, PyObject* memory) {
  PyObject* owner;
  PyObject* shape;
  unsigned long long pointer;
  unsigned long long bytes;
  salicon_tensor* tensor = &call->tensors[port];
  if (memory && PyArg_ParseTuple(memory, "OKKiO!", &owner, &pointer, &bytes, &tensor->location,
                                 &PyTuple_Type, &shape)) {
    tensor->data = (void*)(uintptr_t)pointer;
    tensor->capacity = bytes;
    tensor->rank = PyTuple_Size(shape);
    for (Py_ssize_t axis = 0; axis < storedRank(tensor) && !PyErr_Occurred(); ++axis) {
      int overflows;  // The extent is then -1, which the library refuses.
      tensor->shape[axis] = PyLong_AsLongLongAndOverflow(PyTuple_GetItem(shape, axis), &overflows);
    }
    hold(call, port, owner);
  }
  Py_XDECREF(memory);
  return !PyErr_Occurred();
}

static bool bindValue(Call* call, Py_ssize_t port, PyObject* value) {
  const int fits = bindArray(call, port, value);
  if (fits != 0) return fits == 1;
  return bindMemory(
      call, port,
      PyObject_CallMethod(call->adapter, port < call->inputCount ? "input" : "output", "OOO",
                          fieldOf(call, port, kPortInfo), value, call->stream));
}

static bool bindValues(Call* call, Py_ssize_t first, Py_ssize_t count, PyObject* values) {
  if (!hasLength(values, count)) return false;
  for (Py_ssize_t index = 0; index < count; ++index) {
    if (!bindValue(call, first + index, PyList_GetItem(values, index))) return false;
  }
  return true;
}

/// Binds new memory to an output, for the shape that its tensor has.
static bool allocate(Call* call, Py_ssize_t port) {
  PyObject* shape = shapeOf(&call->tensors[port]);
  if (!shape) return false;
  PyObject* dtype = fieldOf(call, port, kPortDType);
  bool isBound;
  if (dtype == Py_None) {
    isBound = bindMemory(call, port,
                         PyObject_CallMethod(call->adapter, "allocate_packed", "OO",
                                             fieldOf(call, port, kPortInfo), shape));
  } else {
    PyObject* array = PyObject_CallFunctionObjArgs(emptyArray, shape, dtype, NULL);
    isBound = array && bindValue(call, port, array);
    Py_XDECREF(array);
  }
  Py_DECREF(shape);
  return isBound;
}

/// Binds the caller's tensor to an output. It must have the shape that the output's tensor has.
static bool bindGiven(Call* call, Py_ssize_t port, PyObject* value) {
  const salicon_tensor wanted = call->tensors[port];
  if (!bindValue(call, port, value)) return false;
  if (haveOneShape(&wanted, &call->tensors[port])) return true;
  Py_XDECREF(PyObject_CallMethod(call->adapter, "refuse_shape", "ONN",
                                 fieldOf(call, port, kPortInfo), shapeOf(&wanted),
                                 shapeOf(&call->tensors[port])));
  return false;
}

static bool predictShapes(Call* call) {
  return succeeded(
      call, call->library->output_shapes(call->context, call->entry, call->tensors,
                                         call->inputCount, outputsOf(call), call->outputCount));
}

static salicon_status enqueue(const Call* call, void* stream) {
  return call->library->enqueue(call->context, call->entry, call->tensors, call->inputCount,
                                outputsOf(call), call->outputCount, stream);
}

/// The first wait reports what failed in the replays of a captured run.
static salicon_status runToEnd(const Call* call, bool isOnStream, void* stream) {
  salicon_status status = call->library->wait(call->context);
  if (status != SALICON_OK) return status;
  if (!isOnStream) {
    return call->library->run(call->context, call->entry, call->tensors, call->inputCount,
                              outputsOf(call), call->outputCount);
  }
  status = enqueue(call, stream);
  return status == SALICON_OK ? call->library->wait(call->context) : status;
}

static PyObject* resultOf(const Call* call, Py_ssize_t port, PyObject* given, bool fillsRoom) {
  if (fillsRoom && given != Py_None) return Py_NewRef(given);
  if (fillsRoom && fieldOf(call, port, kPortDType) != Py_None) return Py_NewRef(call->owners[port]);
  return PyObject_CallMethod(call->adapter, "result", "OOON", fieldOf(call, port, kPortInfo), given,
                             call->owners[port], shapeOf(&call->tensors[port]));
}

static PyObject* callRun(PyObject* self, PyObject* arguments) {
  Call* call = (Call*)self;
  PyObject* given;
  int isOnStream;
  if (!PyArg_ParseTuple(arguments, "Op", &given, &isOnStream)) return NULL;
  void* stream = PyLong_AsVoidPtr(call->stream);
  if (PyErr_Occurred() || !hasLength(given, call->outputCount) || !predictShapes(call)) return NULL;
  for (Py_ssize_t index = 0; index < call->outputCount; ++index) {
    PyObject* value = PyList_GetItem(given, index);
    const Py_ssize_t port = call->inputCount + index;
    if (!(value == Py_None ? allocate(call, port) : bindGiven(call, port, value))) return NULL;
  }
  salicon_tensor* room = outputsOf(call) + call->outputCount;
  memcpy(room, outputsOf(call), call->outputCount * sizeof *room);

  PyThreadState* thread = PyEval_SaveThread();
  const salicon_status status = runToEnd(call, isOnStream, stream);
  PyEval_RestoreThread(thread);
  if (!succeeded(call, status)) return NULL;

  PyObject* results = PyList_New(call->outputCount);
  for (Py_ssize_t index = 0; results && index < call->outputCount; ++index) {
    PyObject* result = resultOf(call, call->inputCount + index, PyList_GetItem(given, index),
                                haveOneShape(&room[index], &outputsOf(call)[index]));
    if (!result || PyList_SetItem(results, index, result) < 0) Py_CLEAR(results);
  }
  return results;
}

static PyObject* callBindOutputs(PyObject* self, PyObject* given) {
  Call* call = (Call*)self;
  return bindValues(call, call->inputCount, call->outputCount, given) ? Py_NewRef(Py_None) : NULL;
}

static PyObject* callEnqueue(PyObject* self, PyObject* Py_UNUSED(arguments)) {
  const Call* call = (Call*)self;
  void* stream = PyLong_AsVoidPtr(call->stream);
  if (PyErr_Occurred()) return NULL;
  PyThreadState* thread = PyEval_SaveThread();
  const salicon_status status = enqueue(call, stream);
  PyEval_RestoreThread(thread);
  return succeeded(call, status) ? Py_NewRef(Py_None) : NULL;
}

static PyObject* callShapes(PyObject* self, PyObject* Py_UNUSED(arguments)) {
  const Call* call = (Call*)self;
  PyObject* shapes = PyList_New(call->outputCount);
  for (Py_ssize_t index = 0; shapes && index < call->outputCount; ++index) {
    PyObject* shape = shapeOf(&outputsOf(call)[index]);
    if (!shape || PyList_SetItem(shapes, index, shape) < 0) Py_CLEAR(shapes);
  }
  return shapes;
}

static PyObject* callPredictShapes(PyObject* self, PyObject* Py_UNUSED(arguments)) {
  return predictShapes((Call*)self) ? callShapes(self, NULL) : NULL;
}

static PyObject* callAddress(PyObject* self, PyObject* Py_UNUSED(arguments)) {
  return PyLong_FromVoidPtr(((Call*)self)->tensors);
}

static bool initialize(Call* call, PyObject* arguments) {
  PyObject* signature;
  PyObject* inputs;
  PyObject* stream;
  unsigned long long library;
  unsigned long long context;
  if (!PyArg_ParseTuple(arguments, "O!OO", &PyTuple_Type, &signature, &inputs, &stream) ||
      !PyArg_ParseTuple(signature, "KKnO!O!O", &library, &context, &call->entry, &PyTuple_Type,
                        &call->inputPorts, &PyTuple_Type, &call->outputPorts, &call->adapter)) {
    return false;
  }
  call->signature = Py_NewRef(signature);
  call->stream = Py_NewRef(stream);
  call->library = (const salicon_interface*)(uintptr_t)library;
  call->context = (salicon_context*)(uintptr_t)context;
  call->inputCount = PyTuple_Size(call->inputPorts);
  call->outputCount = PyTuple_Size(call->outputPorts);
  const Py_ssize_t ports = call->inputCount + call->outputCount;
  // After the outputs there is room for a run to remember what they were.
  call->tensors = PyMem_Calloc(ports + call->outputCount, sizeof(salicon_tensor));
  call->owners = (PyObject**)PyMem_Calloc(ports, sizeof(PyObject*));
  if (!call->tensors || !call->owners) {
    PyErr_NoMemory();
    return false;
  }
  for (Py_ssize_t port = 0; port < ports; ++port) {
    call->tensors[port].type = (int32_t)PyLong_AsLong(fieldOf(call, port, kPortTypeCode));
  }
  return !PyErr_Occurred() && bindValues(call, 0, call->inputCount, inputs);
}

static PyObject* callNew(PyTypeObject* type, PyObject* arguments, PyObject* Py_UNUSED(keywords)) {
  PyObject* self = PyType_GenericAlloc(type, 0);
  if (self && !initialize((Call*)self, arguments)) Py_CLEAR(self);
  return self;
}

static void callDelete(PyObject* self) {
  Call* call = (Call*)self;
  for (Py_ssize_t port = 0; call->owners && port < call->inputCount + call->outputCount; ++port) {
    Py_XDECREF(call->owners[port]);
  }
  PyMem_Free((void*)call->owners);
  PyMem_Free(call->tensors);
  Py_XDECREF(call->stream);
  Py_XDECREF(call->signature);
  PyObject* type = (PyObject*)Py_TYPE(self);
  PyObject_Free(self);
  Py_DECREF(type);
}

static PyMethodDef callMethods[] = {
    {"run", callRun, METH_VARARGS},
    {"bind_outputs", callBindOutputs, METH_O},
    {"enqueue", callEnqueue, METH_NOARGS},
    {"shapes", callShapes, METH_NOARGS},
    {"predict_shapes", callPredictShapes, METH_NOARGS},
    {"address", callAddress, METH_NOARGS},
    {NULL},
};
static PyType_Slot callSlots[] = {
    {Py_tp_new, (void*)callNew},
    {Py_tp_dealloc, (void*)callDelete},
    {Py_tp_methods, callMethods},
    {0},
};
static PyType_Spec callSpec = {"salicon._call.Call", sizeof(Call), 0, Py_TPFLAGS_DEFAULT,
                               callSlots};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "salicon._call", NULL, -1};

static bool fill(PyObject* module) {
  PyObject* numpy = PyImport_ImportModule("numpy");
  if (!numpy) return false;
  arrayType = PyObject_GetAttrString(numpy, "ndarray");
  emptyArray = arrayType ? PyObject_GetAttrString(numpy, "empty") : NULL;
  Py_DECREF(numpy);
  if (!emptyArray) return false;
  dtypeName = PyUnicode_InternFromString("dtype");
  interfaceName = PyUnicode_InternFromString("__array_struct__");
  failureType = PyErr_NewException("salicon._call.Failure", NULL, NULL);
  PyObject* callType = PyType_FromSpec(&callSpec);
  const bool isFilled = dtypeName && interfaceName &&
                        PyModule_AddObjectRef(module, "Failure", failureType) == 0 &&
                        PyModule_AddObjectRef(module, "Call", callType) == 0;
  Py_XDECREF(callType);
  return isFilled;
}

PyMODINIT_FUNC PyInit__call(void) {
  PyObject* module = PyModule_Create(&definition);
  if (module && !fill(module)) Py_CLEAR(module);
  return module;
}

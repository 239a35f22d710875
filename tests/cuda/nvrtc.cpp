// A stand-in for NVRTC that compiles a printed kernel for the host, with host.h around it.
//
// The overrides become values that are set at launch, so that one compilation serves every variant. An
// image is the library's path on one line, and the target and the overrides' values on the next.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <mutex>
#include <string>

#define API extern "C" int

namespace {

struct Program {
    std::string source, image;
};

std::mutex compiling;

// In single quotes, for the shell.
std::string in_quotes(const std::string &text) {
    std::string result = "'";
    for (char c : text) result += c == '\'' ? "'\\''" : std::string(1, c);
    return result + "'";
}

template <class T> int give(T *result, T value) {
    *result = value;
    return 0;
}

} // namespace

API nvrtcVersion(int *major, int *minor) { return give(major, 13) | give(minor, 0); }
API nvrtcGetNumSupportedArchs(int *count) { return give(count, 2); }
API nvrtcGetSupportedArchs(int *architectures) { return give(architectures, 75) | give(architectures + 1, 90); }

API nvrtcCreateProgram(Program **program, const char *source, const char *, int, const char **, const char **) {
    return give(program, new Program{source, ""});
}

API nvrtcCompileProgram(Program *program, int count, const char **options) {
    std::string text = "#include \"host.h\"\n", target, values;
    for (int index = 0, overrides = 0; index < count; index++) {
        std::string option = options[index], name = option.substr(0, option.find('='));
        if (name == "--gpu-architecture") target = option.substr(name.size() + 1);
        if (name.rfind("-D", 0) == 0) {
            text += "#define " + name.substr(2) + " overrides[" + std::to_string(overrides++) + "]\n";
            values += " " + option.substr(name.size() + 1);
        }
    }
    text += program->source;

    Dl_info self;
    dladdr(reinterpret_cast<void *>(nvrtcVersion), &self);
    auto folder = std::filesystem::absolute(self.dli_fname).parent_path();
    std::string library = folder / (std::to_string(std::hash<std::string>()(text)) + ".so");
    program->image = library + "\n" + target + values;

    std::lock_guard<std::mutex> guard(compiling);
    if (std::filesystem::exists(library)) return 0;
    // Other processes may be at the same work. Anything that C++ leaves undefined is a crash.
    std::string own = library + "." + std::to_string(getpid());
    std::ofstream(own + ".cpp") << text;
    std::string command = "c++ -std=c++17 -O1 -ffp-contract=off -fsanitize=undefined -fsanitize-undefined-trap-on-error "
                          "-shared -fPIC " + in_quotes(own + ".cpp") + " -o " + in_quotes(own);
    if (std::system(command.c_str()) != 0) return 6;
    std::filesystem::rename(own, library);
    std::filesystem::rename(own + ".cpp", library + ".cpp");
    return 0;
}

API nvrtcGetCUBINSize(Program *program, size_t *size) { return give(size, program->image.size() + 1); }
API nvrtcGetPTXSize(Program *program, size_t *size) { return nvrtcGetCUBINSize(program, size); }
API nvrtcGetCUBIN(Program *program, char *image) { return !std::strcpy(image, program->image.c_str()); }
API nvrtcGetPTX(Program *program, char *image) { return nvrtcGetCUBIN(program, image); }

API nvrtcDestroyProgram(Program **program) {
    delete *program;
    return 0;
}

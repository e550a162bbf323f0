daemon = declare_dependency()

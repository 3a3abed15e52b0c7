# frozen_string_literal: true

module HeapscopeAgent
  # Core methods to call on the application's objects, whatever it has overridden.
  KERNEL = %i[to_s class instance_variables instance_variable_get]
           .to_h { |name| [name, Kernel.instance_method(name)] }.freeze
  MODULE = %i[name ancestors constants autoload? const_defined? const_get class_variables class_variable_defined? class_variable_get
              instance_methods private_instance_methods instance_method method_defined? singleton_class?]
           .to_h { |name| [name, Module.instance_method(name)] }.freeze
end

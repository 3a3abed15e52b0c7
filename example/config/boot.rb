# frozen_string_literal: true

require "sidekiq"

Sidekiq.logger.level = Logger::WARN
Dir["#{__dir__}/../app/{models,jobs}/*.rb"].sort.each { |file| require File.expand_path(file) }

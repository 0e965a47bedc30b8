import com.alibaba.fastjson.JSON;
import com.alibaba.fastjson.serializer.SerializerFeature;
import com.alibaba.otter.canal.connector.core.producer.MQMessageUtils;
import com.alibaba.otter.canal.filter.aviater.AviaterRegexFilter;
import com.alibaba.otter.canal.parse.inbound.mysql.MysqlEventParser;
import com.alibaba.otter.canal.parse.index.MemoryLogPositionManager;
import com.alibaba.otter.canal.parse.support.AuthenticationInfo;
import com.alibaba.otter.canal.protocol.CanalEntry.Entry;
import com.alibaba.otter.canal.protocol.CanalEntry.EntryType;
import com.alibaba.otter.canal.protocol.FlatMessage;
import com.alibaba.otter.canal.protocol.Message;
import com.alibaba.otter.canal.protocol.position.EntryPosition;
import com.alibaba.otter.canal.sink.AbstractCanalEventSink;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetSocketAddress;
import java.net.URI;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.StandardCopyOption;
import java.util.List;
import java.util.Map;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/**
 * Sends a database's binary log to Kafka as Canal's flat messages, with Canal's own parser and converter.
 * Its arguments are the database's URL, the position's file, the brokers and the topic.
 */
public final class Canal extends AbstractCanalEventSink<List<Entry>> {
    /** The position is saved after so many transactions, so a restart sends some again, as Canal's server does. */
    private static final int TRANSACTIONS_PER_SAVE = 50;

    private final ThreadPoolExecutor converter = new ThreadPoolExecutor(1, 1, 0, TimeUnit.SECONDS, new LinkedBlockingQueue<>());
    private final Path positionFile;
    private final KafkaProducer<byte[], byte[]> producer;
    private final String topic;
    private long transactions;

    private Canal(Path positionFile, String brokers, String topic) {
        this.positionFile = positionFile;
        this.producer = new KafkaProducer<>(Map.of("bootstrap.servers", brokers), new ByteArraySerializer(), new ByteArraySerializer());
        this.topic = topic;
    }

    @SuppressWarnings("unchecked") // Canal's parser extends a raw type.
    public static void main(String[] arguments) throws Exception {
        ((ch.qos.logback.classic.Logger) org.slf4j.LoggerFactory.getLogger("ROOT")).setLevel(ch.qos.logback.classic.Level.WARN);
        System.setOut(System.err);
        URI source = URI.create(arguments[0]);
        String[] credentials = source.getUserInfo().split(":");
        Path positionFile = Path.of(arguments[1]);
        String[] position = Files.readString(positionFile).split(":");

        MysqlEventParser parser = new MysqlEventParser();
        parser.setDestination(arguments[3]);
        parser.setSlaveId(1_000 + ProcessHandle.current().pid());
        parser.setMasterInfo(new AuthenticationInfo(new InetSocketAddress(source.getHost(), source.getPort()), credentials[0], credentials[1]));
        parser.setMasterPosition(new EntryPosition(position[0], Long.valueOf(position[1])));
        parser.setConnectionCharset("UTF-8");
        parser.setEventFilter(new AviaterRegexFilter(source.getPath().substring(1) + "\\..*"));
        parser.setParallel(false);
        MemoryLogPositionManager positions = new MemoryLogPositionManager();
        positions.start();
        parser.setLogPositionManager(positions);
        parser.setEventSink(new Canal(positionFile, arguments[2], arguments[3]));
        parser.start();
        Thread.currentThread().join();
    }

    @Override
    public boolean sink(List<Entry> entries, InetSocketAddress address, String destination) {
        Message message = new Message(transactions, entries);
        List<FlatMessage> messages = MQMessageUtils.messageConverter(MQMessageUtils.buildMessageData(message, converter), transactions);
        for (FlatMessage flat : messages) {
            producer.send(new ProducerRecord<>(topic, JSON.toJSONBytes(flat, SerializerFeature.WriteMapNullValue)));
        }
        Entry last = entries.get(entries.size() - 1);
        if (!messages.isEmpty() && last.getEntryType() == EntryType.TRANSACTIONEND && ++transactions % TRANSACTIONS_PER_SAVE == 0) {
            producer.flush();
            save(last.getHeader().getLogfileName() + ":" + (last.getHeader().getLogfileOffset() + last.getHeader().getEventLength()));
        }
        return true;
    }

    private void save(String position) {
        try {
            Path next = Files.writeString(positionFile.resolveSibling("next.position"), position);
            Files.move(next, positionFile, StandardCopyOption.ATOMIC_MOVE);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
